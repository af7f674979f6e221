# meaning (mutants): before returns and after raises RuntimeError (aten::slice() Expected a value of type
# 'Optional[int]' for argument 'end' but instead found type 'int'.)
#
# At n = 7, with the arguments
#   [[1.7173553705215454, -1.181474208831787, 0.35257673263549805, -0.5796836614608765], [0.4674620032310486,
#     0.04095655307173729, 1.3206967115402222, 0.623148500919342], [-0.011153888888657093, -0.39154449105262756,
#     -0.6080165505409241, -2.362732172012329], [-0.44586944580078125, 0.5272210240364075, 0.7565683126449585,
#     -1.3337597846984863], [0.6108595132827759, -1.3838096857070923, 0.26448073983192444, 1.0006775856018066],
#     [0.6051174402236938, 1.3847905397415161, -0.14976078271865845, 0.8708972930908203], [-0.5498811602592468,
#     -0.4460207521915436, 0.3801751434803009, 0.7338114380836487], [-0.24093499779701233, -0.3582855761051178,
#     0.6851701140403748, -0.7783726453781128], [0.9962807297706604, 0.3274548351764679, 0.7927308678627014,
#     0.38403329253196716], [-0.8235035538673401, 0.47795239090919495, 0.7973247170448303, -1.3676395416259766]]
#   [[4, 4, 5, 2], [3, 0, 7, 3], [3, 2, 8, 6], [2, 6, 1, 6], [2, 7, 1, 0], [4, 0, 2, 0], [7, 4, 7, 3]]
#
# The graph
#   def forward(self, x0_1, x1_1):
#       slice_1 = aten.slice.Tensor(x1_1, 0, 0, 9223372036854775807)
#       slice_2 = aten.slice.Tensor(slice_1, 1, 0, 2, 2)
#       embedding = aten.embedding.default(x0_1, slice_2)
#       return (embedding,)
#
# The graph after the rewrite
#   def forward(self, x0_1, x1_1):
#       slice_tensor = aten.slice.Tensor(x1_1, 1, 0, 1, 2)
#       slice_2 = aten.slice.Tensor(slice_tensor, 1, -1, 9223372036854775808)
#       embedding = aten.embedding.default(x0_1, slice_2)
#       return (embedding,)
#

import torch

from fxproof.corpus.reproducers import Input, Program, Setup, assert_no_finding

CASE = Program(
    inputs=(
        Input(name="x0", dtype=torch.float32, shape=(10, 4)),
        Input(name="x1", dtype=torch.int64, shape=("n", 4), below=10),
    ),
    steps=(
        "v0 = x1[:, 0:2:2]",
        "v1 = F.embedding(v0, x0)",
    ),
    outputs=("v1",),
    sizes={"n": 7},
    seed=219,
)


def test_meaning_mutants_raises() -> None:
    assert_no_finding(CASE, Setup(passes=("mutants",)))
