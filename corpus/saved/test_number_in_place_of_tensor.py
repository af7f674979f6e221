# meaning (mutants): before returns and after raises RuntimeError (aten::bitwise_and() Expected a value of type 'Tensor'
# for argument 'other' but instead found type 'int'.)
#
# At n = 3, with the arguments
#   [[-1, -1, -6], [-2, 3, 2], [9, -3, -9]]
#   [0.4209032356739044, -0.6446199417114258, 2.072831153869629]
#
# The graph
#   def forward(self, x0_1, x1_1):
#       mul = aten.mul.Tensor(x0_1, 2)
#       sym_size_int = aten.sym_size.int(x0_1, 1)
#       sym_size_int_1 = aten.sym_size.int(x0_1, 0)
#       view = aten.view.default(mul, [sym_size_int, sym_size_int_1])
#       view_1 = aten.view.default(view, [-1, sym_size_int])
#       return (x1_1,)
#
# The graph after the rewrite
#   def forward(self, x0_1, x1_1):
#       mul = aten.bitwise_and.Tensor(x0_1, 3)
#       sym_size_int = aten.sym_size.int(x0_1, 0)
#       sym_size_int_1 = aten.sym_size.int(x0_1, -1)
#       view_default = aten.view.default(x0_1, [sym_size_int, sym_size_int_1])
#       return (x1_1,)
#

import torch

from fxproof.corpus.reproducers import Input, Program, Setup, assert_no_finding

CASE = Program(
    inputs=(
        Input(name="x0", dtype=torch.int16, shape=("n", "n")),
        Input(name="x1", dtype=torch.float32, shape=("n",)),
    ),
    steps=(
        "v0 = x0 * 2",
        "v1 = aten.reshape(v0, [v0.shape[1], v0.shape[0]])",
        "v2 = v1.view([-1, v0.shape[1]])",
    ),
    outputs=("x1",),
    sizes={"n": 3},
    seed=547,
)


def test_meaning_mutants_raises() -> None:
    assert_no_finding(CASE, Setup(passes=("mutants",)))
