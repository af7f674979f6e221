"""A proof holds for any contents of a tensor that a side closes over, however Python reads them."""

import warnings

import pytest
import torch

from fxproof.verify import validate

w, n, row = torch.tensor(2.0), torch.tensor(2), torch.tensor([2.0, 2.0])
with warnings.catch_warnings(action="ignore"):
    scripted = torch.jit.CompilationUnit("def read(t: Tensor) -> float:\n    return float(t)\n")

READS = {
    "item": lambda x: x * w.item(),
    "float": lambda x: x * float(w),
    "int": lambda x: x * int(n),
    "tolist": lambda x: x * row.tolist()[0],
    "numpy": lambda x: x * float(row.numpy()[0]),
    "data": lambda x: x * w.data.item(),
    "element": lambda x: x * row[0].item(),
    "if": lambda x: x * 2 if w else x,
    "equal": lambda x: x * 2 if torch.equal(w, w.abs()) and torch.equal(row, row) else x,
    "text": lambda x: x * float(f"{w:.1f}"),
    "alpha": lambda x: torch.add(torch.full_like(x, -0.0), x, alpha=w),
    "fill": lambda x: x * torch.full((), w),
    "literal": lambda x: x * torch.tensor([w]),
    "range": lambda x: x * len(range(n)),
    "slice": lambda x: x * torch.ones(9)[:n].size(0),
    "script": lambda x: x * scripted.read(w),
}


@pytest.mark.parametrize("read", READS)
def test_the_present_value_is_no_constant(read):
    assert validate(READS[read], lambda x: x * 2, (torch.ones(3),)).status == "unknown"


def test_a_rewrite_that_holds_for_any_contents_is_proved():
    assert validate(lambda x: (x * w).clone() + row[0], lambda x: x * w + row[0], (torch.ones(3),)).proved
    assert validate(lambda x: x.clone() * n.item(), lambda x: x * n.item(), (torch.ones(3),)).proved


def test_a_branch_may_read_a_held_tensor():
    def branching(scale):
        return lambda x: torch.cond(x.sum() > 0, lambda x: x * scale(), lambda x: x.cos(), (x,))

    assert validate(branching(lambda: w), branching(lambda: w), (torch.ones(3),)).proved
    assert validate(branching(lambda: n.item()), branching(lambda: 2), (torch.ones(3),)).status == "unknown"


def test_a_literal_is_still_read():
    assert validate(lambda x: x * torch.tensor(2.0).item(), lambda x: x * 2.0, (torch.ones(3),)).proved
