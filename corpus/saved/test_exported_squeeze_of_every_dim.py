# meaning (view_fold_pass): before returns and after raises IndexError (Dimension out of range (expected to be in range
# of [-1, 0], but got 1))
#
# At m = 1, with the arguments
#   [2.0]
#
# The graph
#   def forward(self, arguments_0):
#       squeeze = aten.squeeze.default(arguments_0)
#       unsqueeze = aten.unsqueeze.default(squeeze, 0)
#       _unsafe_view = aten._unsafe_view.default(unsqueeze, [1, -1])
#       transpose = aten.transpose.int(_unsafe_view, 1, 0)
#       return (transpose,)
#
# The graph after the rewrite
#   def forward(self, arguments_0):
#       squeeze = aten.squeeze.default(arguments_0)
#       unsqueeze = aten.unsqueeze.default(squeeze, 0)
#       transpose = aten.transpose.int(unsqueeze, 1, 0)
#       return (transpose,)
#

import torch

from fxproof.corpus.reproducers import Input, Program, Setup, assert_no_finding

CASE = Program(
    inputs=(Input(name="x0", dtype=torch.float32, shape=("m",)),),
    steps=(
        "v0 = x0.squeeze()",
        "v1 = v0.unsqueeze(0)",
        "v2 = aten._unsafe_view(v1, [v1.shape[0], -1])",
        "v3 = v2.transpose(1, 0)",
    ),
    outputs=("v3",),
    sizes={"m": 8},
    stage="export",
)


def test_meaning_view_fold_pass_raises() -> None:
    assert_no_finding(CASE, Setup(contract="fast"))
