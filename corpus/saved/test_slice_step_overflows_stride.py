# meaning (guesses): before returns and after raises RuntimeError (as_strided: Negative strides are not supported)
#
# A slice with a step of INT64_MAX was proved equal to one with a step of 1, but its stride wraps.

import torch

from fxproof.corpus.reproducers import Input, Program, Setup, assert_no_finding

CASE = Program(
    inputs=(Input(name="x0", dtype=torch.float16, shape=(0, 4)),),
    steps=("v0 = aten.slice_backward(x0, [1, 4], 0, 1, 9223372036854775807, 1)",),
    outputs=("v0",),
    static=True,
)


def test_meaning_guesses_raises() -> None:
    assert_no_finding(CASE, Setup(passes=("guesses",)))
