"""Questions whose answer is no, and which a single check keeps from being proved."""

import pytest
import torch
from wrong_graphs import counting, last, traced, written

from fxproof.verify import Facts
from fxproof.verify.scope import Scope

aten = torch.ops.aten


def asked(fn, *shapes, build=written):
    gm = build(fn, [counting(*shape) for shape in shapes])
    return Facts(gm), *gm.graph.nodes


def test_about_shapes():
    facts, row, matrix, scalar, *_ = asked(lambda *xs: xs, (2,), (2, 3), ())
    assert not facts.same_shape(row, matrix)
    assert not facts.broadcast_dims(row, to=(2, 3))
    assert not facts.cat_dim([row, matrix])
    assert facts.broadcast_dims(scalar, to=(2, 3)).value == (0, 1)
    assert facts.broadcast_dims(row, to=(2, 2)).value == (0,)
    assert not facts.last_dim_bytes_multiple_of(scalar, 8)
    assert facts.fits_int32(-(2**31)) and not facts.fits_int32(-(2**31) - 1)
    with pytest.raises(TypeError):
        facts.holds(1)


def test_a_size_is_not_bound_before_its_node():
    facts, _, rows, *_ = asked(torch.nonzero, (4,), build=traced)
    count = facts.sizes(rows)[0]
    assert facts.is_bound(count) and not facts.is_bound(count, before=rows)


@pytest.mark.parametrize("spoil", [lambda pieces: pieces[:1], lambda pieces: [pieces[0][:1], pieces[1]], lambda _: 3])
def test_stale_metadata_of_several_results_or_a_number(spoil):
    facts, _, pieces, size, _ = asked(lambda x: (aten.split.Tensor(x, 2), aten.sym_size.int(x, 0)), (4,))
    assert facts.metadata_is_fresh()
    node = size if isinstance(spoiled := spoil(pieces.meta["val"]), int) else pieces
    node.meta["val"] = spoiled
    assert not facts.metadata_is_fresh()


def test_nothing_is_said_of_a_graph_that_is_not_modelled():
    facts, x, *_ = asked(lambda x: last(aten.t_.default(x), aten.neg.default(x)), (2, 3))
    assert not facts.is_contiguous(x)


def test_nothing_is_said_until_z3_confirms_the_sizes(monkeypatch):
    facts, x, *_ = asked(aten.neg.default, (2, 3))
    monkeypatch.setattr(Scope, "confirmed", lambda _: False)
    assert not facts.is_contiguous(x)


def test_a_stale_symbolic_number():
    facts, x, rows, *_ = asked(lambda x: x.size(0), (2, 3), build=traced)
    rows.meta["val"] = x.meta["val"].size(1)
    assert not facts.metadata_is_fresh()
