"""Every meaning in the table, and every in-place form that derives from one, against eager torch."""

import op_samples  # noqa: F401
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from op_checks import Check, tensors_in
from op_draws import Draw
from op_sampling import arguments, sampler

from fxproof.verify.ops.effects import changes_metadata, out_of_place
from fxproof.verify.ops.table import MEANINGS, bind
from fxproof.verify.verdict import Contract

SCOPES = [
    {},
    {"least": 2},
    {},
    {"least": 0},
    {"contract": Contract.FAST},
    {},
    {"least": 2},
    {"nan_bits": True},
]


def _in_place_forms(op):
    name = getattr(op, "_opname", "")
    packet = getattr(torch.ops.aten, "__i" + name[2:] if name.startswith("__") else name + "_", None) if name else None
    forms = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return [form for form in forms if out_of_place(form) is op and not changes_metadata(form)]


# A string names a step of the verifier's own, not an op.
_TABLE = [op for op, meaning in MEANINGS.items() if not meaning.given and not isinstance(op, str)]
OPS = list(dict.fromkeys(form for op in _TABLE for form in (op, *_in_place_forms(op))))


def compare(op, seed):
    """Whether the meaning covered the sample, and so was compared with a result."""
    draw, scope = Draw(f"{op if hasattr(op, '_schema') else op.__name__} {seed}"), SCOPES[seed % len(SCOPES)]
    draw.finite = "contract" in scope
    args, kwargs = arguments(draw, op)
    if hasattr(op, "_schema") and op._schema.is_mutable:
        target = tensors_in(bind(op, args, kwargs))[0]
        if any(stride == 0 and size > 1 for size, stride in zip(target.shape, target.stride())):
            return False  # the verifier models no write to a tensor that overlaps itself
    return Check(op, args, kwargs, draw, **scope).compared


@pytest.mark.parametrize("op", OPS, ids=lambda op: str(op) if hasattr(op, "_schema") else op.__name__)
def test_the_meaning_agrees_with_torch(op):
    assert sampler(op), "add a sample for this op to op_samples.py"
    assert any(compare(op, seed) for seed in range(200)), "the meaning covers none of its samples"


@settings(max_examples=max(2, settings().max_examples // 12))
@given(st.integers(0, 2**32))
def test_all_meanings_agree_with_torch(seed):
    for op in OPS:
        for offset in range(len(SCOPES)):
            compare(op, seed + offset)
