"""Integer elements as bit-vectors, for claims about bitwise operators, wrapping and casts to and from floats."""

from __future__ import annotations

from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from fxproof.verify.arith.terms import BOOL, Expr, Term, builtin, eq, ite
from fxproof.verify.elements import integers
from fxproof.verify.elements.floats import FORMATS
from fxproof.verify.elements.integers import BITS, RANGES

if TYPE_CHECKING:
    from fxproof.verify.elements.uninterpreted import Encoding

BITWISE = {"and": "bvand", "or": "bvor", "xor": "bvxor", "shift left": "bvshl", "shift right": "bvashr"}
_WIDEST = 160


def _sort(width: int) -> str:
    return f"(_ BitVec {width})"


def _resized(x: Term, own: int, width: int, *, signed: bool = True) -> Term:
    if own == width:
        return x
    how = f"extract {width - 1} 0" if width < own else f"{'sign' if signed else 'zero'}_extend {width - own}"
    return builtin(f"(_ {how})", _sort(width), x)


class Bits:
    def __init__(self, encode: Encoding) -> None:
        self.encode = encode
        self.width, self.low = cache(self._width), cache(self._low)

    def compare(self, x: Term) -> Any:
        """An `le` or `eq` of bounded integers; None for others."""
        width = max(map(self.width, x.args))
        if width > _WIDEST:
            return None
        a, b = (self.low(y, width) for y in x.args)
        return eq(a, b) if x.op == "eq" else builtin("bvsle", BOOL, a, b)

    def whole(self, x: Expr) -> Term | None:
        return self.low(x, self.width(x)) if self.width(x) <= _WIDEST else None

    def _width(self, x: Expr) -> int:
        """A number of bits that holds `x` with its sign, or more than `_WIDEST`."""
        if not isinstance(x, Term):
            return x.bit_length() + 1
        if dtype := integers.name_and_dtype(x)[1]:
            return BITS[dtype] + (RANGES[dtype].start == 0)
        if x.op in ("ite", "min", "max", "floordiv", "mod"):
            return max(map(self.width, x.args[-2:])) + (x.op == "floordiv")
        if x.op in ("add", "mul"):
            widths = [self.width(y) for y in x.args]
            return sum(widths) if x.op == "mul" else max(widths) + len(widths).bit_length()
        return _WIDEST + 1

    def _low(self, x: Expr, width: int) -> Term:
        """The low `width` bits of `x`."""
        sort = _sort(width)
        if not isinstance(x, Term):
            return builtin(f"(_ bv{x % 2**width} {width})", sort)
        name, dtype = integers.name_and_dtype(x)
        if dtype:
            return _resized(self._element(x, name, dtype), BITS[dtype], width, signed=RANGES[dtype].start < 0)
        if x.op in ("add", "mul"):
            return reduce(lambda a, b: builtin(f"bv{x.op}", sort, a, b), [self.low(y, width) for y in x.args])
        if x.op == "ite":
            return ite(self.encode(x.args[0]), *(self.low(y, width) for y in x.args[1:]))
        if (own := self.width(x)) > _WIDEST:
            return self.encode.uninterpreted("low bits", sort, self.encode(x))
        return _resized(self._whole_operation(x.op, *(self.low(y, own) for y in x.args)), own, width)

    @staticmethod
    def _whole_operation(op: str, a: Term, b: Term) -> Any:
        if op in ("min", "max"):
            return ite(builtin("bvsle", BOOL, a, b), *((a, b) if op == "min" else (b, a)))
        remainder = builtin("bvsmod", a.sort, a, b)  # has the divisor's sign, as in Python
        if op == "mod":
            return remainder
        quotient, exact = builtin("bvsdiv", a.sort, a, b), eq(remainder, builtin("bvsrem", a.sort, a, b))
        return ite(exact, quotient, builtin("bvnot", a.sort, builtin("bvneg", a.sort, quotient)))

    def _element(self, x: Term, name: str, dtype: str) -> Term:
        width, signed = BITS[dtype], RANGES[dtype].start < 0
        if name == "wrap":
            return self.low(x.args[0], width)
        if name in BITWISE:
            op = "bvlshr" if name == "shift right" and not signed else BITWISE[name]
            return builtin(op, _sort(width), *(self.low(y, width) for y in x.args))
        args = [self.encode(y) for y in x.args]
        if name == "truncate" and x.args[0].sort in FORMATS:  # type: ignore[union-attr]
            return builtin(f"(_ fp.to_{'s' if signed else 'u'}bv {width}) RTZ", _sort(width), *args)
        return self.encode.uninterpreted(x.name, _sort(width), *args)
