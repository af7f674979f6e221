"""Integer elements: mathematical integers, wrapped to their width after each operation.

A function whose name ends in a dtype, such as `wrap:int8`, has values in that dtype's range.
"""

from fxproof.verify.arith import terms
from fxproof.verify.arith.terms import INT, Int, Term, apply, ite, rebuild
from fxproof.verify.elements import folds

RANGES = {"uint8": range(256)} | {f"int{n}": range(-(2 ** (n - 1)), 2 ** (n - 1)) for n in (8, 16, 32, 64)}
BITS = {name: (values.stop - values.start).bit_length() - 1 for name, values in RANGES.items()}


def ranged(name: str, dtype: str, *args: terms.Expr) -> Term:
    return apply(f"{name}:{dtype}", INT, *args)


def name_and_dtype(x: Term) -> tuple[str, str]:
    """The two parts of a `ranged` function's name; empty for any other term."""
    name, _, dtype = x.name.rpartition(":")
    return (name, dtype) if x.op == "apply" and dtype in RANGES else ("", "")


def fits(x: Int, dtype: str) -> terms.Bool:
    return terms.and_(x >= RANGES[dtype].start, x < RANGES[dtype].stop)


def wrapped(x: Int, dtype: str) -> Int:
    """What `wrap` stands for."""
    low = RANGES[dtype].start
    return (x - low) % 2 ** BITS[dtype] + low


def _plainly_fits(x: Int, dtype: str) -> bool:
    if isinstance(x, int):
        return x in RANGES[dtype]
    if x.op in ("ite", "min", "max"):
        return all(_plainly_fits(y, dtype) for y in x.args[-2:])
    own = RANGES.get(name_and_dtype(x)[1])
    return own is not None and own[0] in RANGES[dtype] and own[-1] in RANGES[dtype]


def wrap(x: Int, dtype: str) -> Int:
    if _plainly_fits(x, dtype):
        return x
    x = _congruent(x, BITS[dtype], {})
    if isinstance(x, int):
        return wrapped(x, dtype)
    return x if _plainly_fits(x, dtype) else ranged("wrap", dtype, x)


def _congruent(x: Int, bits: int, done: dict[Term, Int]) -> Int:
    """The same number modulo `2**bits`, without the wraps that make no difference to that."""
    if isinstance(x, int):
        return x
    if x not in done:
        name, dtype = name_and_dtype(x)
        if name == "wrap" and BITS[dtype] >= bits:
            done[x] = _congruent(x.args[0], bits, done)
        elif x.op in ("add", "mul"):
            done[x] = rebuild(x, [_congruent(y, bits, done) for y in x.args])
        elif x.op == "ite":
            done[x] = ite(x.args[0], *(_congruent(y, bits, done) for y in x.args[1:]))  # type: ignore[arg-type]
        elif (fold := folds.parse(x)) and fold.kind in (folds.EXACT_SUM, folds.EXACT_PRODUCT):
            done[x] = fold._replace(body=_congruent(fold.body, bits, done)).term()
        else:
            done[x] = x
    return done[x]


def bitwise(name: str, a: Int, b: Int, dtype: str) -> Int:
    """`and`, `or` or `xor`."""
    if isinstance(a, int) and isinstance(b, int):
        return {"and": a & b, "or": a | b, "xor": a ^ b}[name]
    a, b = sorted((a, b), key=lambda x: (1, 0) if isinstance(x, int) else (0, x.order))
    if name == "and" and isinstance(b, int) and b >= 0 and b & (b + 1) == 0:
        return a % (b + 1)
    if isinstance(b, int) and b == RANGES[dtype].start < 0:  # the sign bit alone
        flipped = ite(a < 0, a - b, a + b)
        return {"and": ite(a < 0, b, 0), "or": ite(a < 0, a, flipped), "xor": flipped}[name]
    return ranged(name, dtype, a, b)


def truncated_quotient(a: Int, b: Int) -> Int:
    return ite(terms.eq(a < 0, b < 0), a // b, -(-a // b))
