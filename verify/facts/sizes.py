"""Questions about sizes, and about tiling them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from fxproof.verify.arith import terms
from fxproof.verify.arith.functions import ceildiv
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.simplifier import simplify_term
from fxproof.verify.arith.terms import Bool, Int, and_, eq, le, or_
from fxproof.verify.facts.base import Fact, GraphFacts, NotModelled, Shape, Size, listed, question
from fxproof.verify.tensors.layout import reach

INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1


class Tiling(NamedTuple):
    """Tile `k`, from 0 below `tiles`, starts at `k*tile` and has `extent(k)` elements. Later tiles have none."""

    tiles: Int
    extent: Callable[[Size], Int]


class SizeFacts(GraphFacts):
    @question
    def equal(self, a: Size, b: Size) -> Fact:
        return self.holds(eq(self._term(a), self._term(b)))

    @question
    def less(self, a: Size, b: Size) -> Fact:
        return self.holds(self._term(a) < self._term(b))

    @question
    def less_equal(self, a: Size, b: Size) -> Fact:
        return self.holds(self._term(a) <= self._term(b))

    def is_one(self, size: Size) -> Fact:
        return self.equal(size, 1)

    @question
    def same_shape(self, a: Shape, b: Shape) -> Fact:
        first, second = self.sizes(a), self.sizes(b)
        same = len(first) == len(second) and and_(*map(eq, first, second))
        return self._decide(same, f"{listed(first)} and {listed(second)} are the same shape")

    @question
    def is_static(self, x: Size | Shape) -> Fact:
        """The value is the one number, or the one shape, that it can have."""
        is_shape = isinstance(x, tuple | list) or self._is_tensor(x)
        sizes = self.sizes(x) if is_shape else (self._term(x),)  # type: ignore[arg-type]
        values = tuple(map(self._example, sizes))
        statement = f"{listed(sizes)} is {listed(values)}" if is_shape else f"{show(sizes[0])} is {values[0]}"
        return self._decide(and_(*map(eq, sizes, values)), statement, values if is_shape else values[0])

    def _example(self, size: Int) -> int:
        point = dict.fromkeys((x.name for x in terms.symbols(size)), 0) | dict(self._premises.hints)
        if (value := Evaluator(point).attempt(size)) is None:
            raise NotModelled(f"the value of {show(size)} is not known")
        return int(value)

    @question
    def value_range(self, size: Size) -> Fact:
        """The value is the tightest `(least, greatest)` found, with None for a bound beyond 64 bits."""
        term = self._term(size)
        example = self._example(term)
        greatest, negated = self._upper_bound(term, example), self._upper_bound(-term, -example)
        least = None if negated is None else -negated
        claim = and_(least is None or le(least, term), greatest is None or le(term, greatest))
        statement = (
            f"{show(term)} lies from {'-inf' if least is None else least} to {'inf' if greatest is None else greatest}"
        )
        return self._decide(claim, statement, (least, greatest))

    def _upper_bound(self, term: Int, example: int) -> int | None:
        """Bisects by the search's instant opinion, and by Z3 only if that leaves room."""
        bound, beyond = INT64_MAX + 1, INT64_MAX + 1
        for holds in (self._premises.plainly, self._surely):
            low, step = example - 1, 1  # `low` is no bound
            if bound - 1 > low and holds(le(term, bound - 1)):
                bound -= 1
                while bound - low > 1:
                    middle = min(low + step, (low + bound) // 2)
                    low, bound, step = (low, middle, step) if holds(le(term, middle)) else (middle, bound, step * 4)
        return None if bound == beyond else bound

    @question
    def fits_int32(self, x: Size) -> Fact:
        """Of a number. Of a tensor: its element count, and the distance from its first element to its last."""
        if not self._is_tensor(x):
            term = self._term(x)
            return self._decide(and_(le(-INT32_MAX - 1, term), le(term, INT32_MAX)), f"{show(term)} fits in int32")
        layout = self._layout(x)  # type: ignore[arg-type]
        count = terms.mul(*layout.sizes)
        fits = and_(le(count, INT32_MAX), or_(eq(count, 0), le(reach(layout), INT32_MAX)))
        return self._of_strides(self._decide(fits, f"{x} can be indexed in int32"))

    @question
    def tiles(self, size: Size, tile: Size) -> Fact:
        """The value is a `Tiling`, proved to cover `range(size)` exactly once with no empty tile."""
        n, t = self._term(size), self._term(tile)
        if not (usable := self.holds(and_(n >= 0, t >= 1))):
            return usable
        count = simplify_term(ceildiv(n, t), self._premises)

        def extent(k: Int) -> Int:
            return terms.maximum(0, terms.minimum(t, n - k * t))

        i, k = terms.symbol("#element"), terms.symbol("#tile")
        is_element, is_tile = and_(i >= 0, i < n), and_(k >= 0, k < count)
        in_tile: Bool = and_(k * t <= i, i < k * t + extent(k))
        covers_once = and_(
            terms.implies(is_element, and_(i // t >= 0, i // t < count)),
            terms.implies(and_(is_element, eq(k, i // t)), in_tile),
            terms.implies(and_(is_tile, in_tile), and_(is_element, eq(k, i // t))),
            terms.implies(is_tile, extent(k) >= 1),
            terms.implies(k >= count, eq(extent(k), 0)),
        )
        tiling = Tiling(count, lambda k: simplify_term(extent(self._term(k)), self._premises))
        return self._decide(covers_once, f"{show(count)} tiles of {show(t)} cover {show(n)} exactly once", tiling)
