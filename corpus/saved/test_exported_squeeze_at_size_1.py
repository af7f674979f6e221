# meaning (view_fold_pass): output[0] has shape (1, 1, 5, 4) before and (1, 5, 4) after
#
# At n = 1, m = 5, with the arguments
#   [[[True, False, False, True], [False, False, True, True], [True, True, False, False], [True, True, True,
#     False], [False, False, True, True]]]
#
# The graph
#   def forward(self, arguments_0):
#       sym_size_int_2 = aten.sym_size.int(arguments_0, 0)
#       sym_size_int_3 = aten.sym_size.int(arguments_0, 1)
#       squeeze = aten.squeeze.dim(arguments_0, 0)
#       unsqueeze = aten.unsqueeze.default(squeeze, 0)
#       view = aten.view.default(unsqueeze, [1, sym_size_int_2, sym_size_int_3, 4])
#       return (view,)
#
# The graph after the rewrite
#   def forward(self, arguments_0):
#       squeeze = aten.squeeze.dim(arguments_0, 0)
#       view = aten.unsqueeze.default(squeeze, 0)
#       return (view,)
#

import torch

from fxproof.corpus.reproducers import Input, Program, Setup, assert_no_finding

CASE = Program(
    inputs=(Input(name="x2", dtype=torch.bool, shape=("n", "m", 4)),),
    steps=(
        "v3 = x2.squeeze(0)",
        "v4 = v3.unsqueeze(0)",
        "v5 = v4.view([v4.shape[0], v4.shape[1], v4.shape[2], v4.shape[3]])",
    ),
    outputs=("v5",),
    sizes={"n": 3, "m": 5},
    stage="export",
    shared_symbols=False,
    seed=327,
)


def test_meaning_view_fold_pass_shape() -> None:
    assert_no_finding(CASE, Setup(contract="exact"))
