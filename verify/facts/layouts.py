"""Questions about how tensors lie in memory."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import fx

from fxproof.verify.arith.simplifier import simplify_term
from fxproof.verify.arith.terms import Bool, Int, and_, eq, implies, ite, ne, or_
from fxproof.verify.facts.base import Fact, GraphFacts, NotModelled, Shape, listed, question
from fxproof.verify.ops.table import aten, signature
from fxproof.verify.scope import Index
from fxproof.verify.tensors import layout as rules
from fxproof.verify.tensors.indices import axes

_SOFTMAXES = (aten._softmax, aten._log_softmax, aten.softmax, aten.log_softmax)


class LayoutFacts(GraphFacts):
    @question
    def is_contiguous(self, x: fx.Node) -> Fact:
        return self._of_strides(self._decide(rules.is_contiguous(self._layout(x)), f"{x} is contiguous"))

    @question
    def dense_strides(self, shape: Shape) -> Fact:
        """The value is the row-major strides for these sizes, with 0 on each dim of size 1."""
        sizes = self.sizes(shape)
        dense = rules.contiguous_strides(sizes)
        wanted = [ite(eq(size, 1), 0, stride) for size, stride in zip(sizes, dense, strict=True)]
        strides = tuple(simplify_term(stride, self._premises) for stride in wanted)
        return self._decide(and_(*map(eq, strides, wanted)), f"{listed(sizes)} has strides {listed(strides)}", strides)

    @question
    def broadcast_dims(self, x: fx.Node, to: Shape | None = None) -> Fact:
        """The value is the dims along which `x` repeats its elements: as it is, or once broadcast `to` a shape."""
        return self._broadcast(x, to)[0]

    @question
    def broadcast_is_adjacent(self, x: fx.Node, to: Shape | None = None) -> Fact:
        """There are broadcast dims, and they form one run. Dims of size 1 do not break it."""
        return self._runs(x, to, interleaved=False)

    @question
    def broadcast_is_interleaved(self, x: fx.Node, to: Shape | None = None) -> Fact:
        """A dim that is not broadcast lies between two that are."""
        return self._runs(x, to, interleaved=True)

    def _broadcast(self, x: fx.Node, to: Shape | None) -> tuple[Fact, Index]:
        layout = self._layout(x)
        sizes = layout.sizes if to is None else self.sizes(to)
        extra = len(sizes) - len(layout.sizes)
        fits = extra >= 0 and and_(*(or_(eq(a, 1), eq(a, b)) for a, b in zip(layout.sizes, sizes[extra:], strict=True)))
        if not (verdict := self._decide(fits, f"{x} can be broadcast to {listed(sizes)}")):
            return verdict, sizes
        repeats: list[Bool] = [True] * extra
        repeats += [or_(eq(size, 1), eq(stride, 0)) for size, stride in zip(layout.sizes, layout.strides, strict=True)]
        nonempty = and_(*(size >= 1 for size in sizes))
        long = [and_(nonempty, size > 1) for size in sizes]  # elsewhere the question does not arise
        dims = tuple(
            d
            for d in range(len(sizes))
            if self._surely(implies(long[d], repeats[d])) and not self._surely(implies(long[d], False))
        )
        claim = and_(*(implies(long[d], eq(repeats[d], d in dims)) for d in range(len(sizes))))
        return self._of_strides(self._decide(claim, f"the broadcast dims of {x} are {list(dims)}", dims)), sizes

    def _runs(self, x: fx.Node, to: Shape | None, *, interleaved: bool) -> Fact:
        found, sizes = self._broadcast(x, to)
        if not found:
            return found
        dims = found.value
        gaps = [sizes[d] for d in range(min(dims, default=0), max(dims, default=0)) if d not in dims]
        claim = or_(*(ne(size, 1) for size in gaps)) if interleaved else and_(bool(dims), *(eq(n, 1) for n in gaps))
        kind = "interleaved" if interleaved else "adjacent"
        return self._of_strides(self._decide(claim, f"the broadcast dims {list(dims)} of {x} are {kind}", dims))

    @question
    def last_dim_bytes_multiple_of(self, x: fx.Node, n: int = 32) -> Fact:
        if n < 1:
            raise ValueError(f"n must be positive, not {n}")
        return self._decide(eq(self._last_bytes(x) % n, 0), f"the last dim of {x} takes a multiple of {n} bytes")

    @question
    def last_dim_bytes_below(self, x: fx.Node, n: int = 32) -> Fact:
        return self._decide(self._last_bytes(x) < n, f"the last dim of {x} takes fewer than {n} bytes")

    def _last_bytes(self, x: fx.Node) -> Int:
        layout = self._layout(x)
        return (layout.sizes[-1] if layout.sizes else 1) * layout.dtype.itemsize

    @question
    def reduces_last_dim(self, reduction: fx.Node, *, only: bool = False) -> Fact:
        """With `only`, it reduces no other. The value is all the reduced dims."""
        self._value(reduction)
        op = reduction.target
        packet = getattr(op, "overloadpacket", None)
        if packet is None or not (torch.Tag.reduction in op.tags or packet in _SOFTMAXES):  # type: ignore[union-attr]
            return self._decide(False, f"{reduction} is a reduction")
        form = self._model.calls[reduction][0]
        if form.is_foreign:
            raise NotModelled(f"an operand of {reduction} is not a plain strided tensor with metadata")
        named, rank = dict(zip(signature(form.op), form.args, strict=True)).get("dim"), len(form.layouts[0].sizes)
        everything = named is None or (named == () and packet not in (aten.any, aten.all))
        dims = tuple(d for d in range(rank) if everything or d in axes(() if named is None else named, rank))
        statement = f"{reduction} reduces {'only ' * only}the last dim"
        return self._decide(dims == (rank - 1,) if only else rank - 1 in dims, statement, dims)

    @question
    def cat_dim(self, inputs: fx.Node | Sequence[fx.Node]) -> Fact:
        """Of a cat, or of tensors. The value is the one dim in which their sizes may differ, or None if none does."""
        if isinstance(inputs, fx.Node):
            if getattr(inputs.target, "overloadpacket", None) not in (aten.cat, aten.concat, aten.concatenate):
                raise TypeError(f"{inputs} is not a cat")
            inputs = inputs.args[0] if inputs.args else inputs.kwargs["tensors"]  # type: ignore[assignment]
        shapes = [*map(self.sizes, inputs)]  # type: ignore[arg-type]
        if any(len(sizes) != 1 for sizes in shapes):
            shapes = [sizes for sizes in shapes if sizes != (0,)]  # cat skips those
        if len({len(sizes) for sizes in shapes}) > 1:
            return self._decide(False, "the inputs have one rank")
        same = [and_(*(eq(column[0], size) for size in column)) for column in zip(*shapes, strict=True)]
        dim = next((d for d, condition in enumerate(same) if not self._surely(condition)), None)
        statement = "the inputs have the same shape" if dim is None else f"the inputs differ only in dim {dim}"
        return self._decide(and_(*(x for d, x in enumerate(same) if d != dim)), statement, dim)
