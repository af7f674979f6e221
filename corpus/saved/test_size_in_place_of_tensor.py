# meaning (mutants): before returns and after raises RuntimeError (aten::eq() Expected a value of type 'Tensor' for
# argument 'self' but instead found type 'int'.)
#
# At m = 5, with the arguments
#   [[-0.3766399323940277], [-0.3205021321773529], [2.0741076469421387], [0.24289794266223907],
#     [0.024891674518585205]]
#   [2.196335792541504]
#
# The graph
#   def forward(self, x0_1, x1_1):
#       sym_size_int = aten.sym_size.int(x0_1, 0)
#       eq = aten.eq.Scalar(x1_1, sym_size_int)
#       return (eq,)
#
# The graph after the rewrite
#   def forward(self, x0_1, x1_1):
#       sym_size_int = aten.sym_size.int(x0_1, 0)
#       eq = aten.eq.Scalar(sym_size_int, x1_1)
#       return (eq,)
#

import torch

from fxproof.corpus.reproducers import Input, Program, Setup, assert_no_finding

CASE = Program(
    inputs=(
        Input(name="x0", dtype=torch.float32, shape=("m", 1)),
        Input(name="x1", dtype=torch.float32, shape=(1,)),
    ),
    steps=("v0 = x1 == x0.shape[0]",),
    outputs=("v0",),
    sizes={"m": 5},
    seed=244,
)


def test_meaning_mutants_raises() -> None:
    assert_no_finding(CASE, Setup(passes=("mutants",)))
