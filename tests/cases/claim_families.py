"""Random index claims of the kinds that compilers make, and mutants of them, most of which are false."""

import random
import re
from typing import NamedTuple

SIZES = "BHSTW"


class Claim(NamedTuple):
    family: str
    text: str
    assume: list[str]
    mutated: bool  # if not, it is true


def _factor(rng):
    return rng.choice(SIZES) if rng.random() < 0.65 else str(rng.choice([2, 3, 4, 8, 12, 64]))


def _size(rng):
    return _product([_factor(rng) for _ in range(rng.choice([1, 1, 1, 2, 2, 3]))])


def _product(factors):
    return f"({'*'.join(factors) or 1})"


def _regrouped(rng, factors):
    cuts = sorted(rng.sample(range(1, len(factors)), rng.randint(1, min(3, len(factors) - 1))))
    return [_product(factors[a:b]) for a, b in zip([0, *cuts], [*cuts, len(factors)], strict=True)]


def _flat(index, sizes):
    text = index[0]
    for digit, size in zip(index[1:], sizes[1:], strict=True):
        text = f"({text}*{size} + {digit})"
    return text


def _digits(flat, sizes):
    digits = [f"({flat}//{_product(sizes[k + 1 :])})" if sizes[k + 1 :] else flat for k in range(len(sizes))]
    return [digits[0], *(f"({digit}%{size})" for digit, size in zip(digits[1:], sizes[1:], strict=True))]


def _index(sizes):
    return [f"i{k}" for k in range(len(sizes))], [f"0 <= i{k} < {size}" for k, size in enumerate(sizes)]


def reshape_chain(rng):
    """Reshaping through other shapes reads what reshaping at once does."""
    factors = [_factor(rng) for _ in range(rng.randint(3, 6))]
    first, *middle, last = (_regrouped(rng, rng.sample(factors, len(factors))) for _ in range(rng.choice([3, 3, 4])))
    index, ranges = _index(first)
    direct = chained = _flat(index, first)
    for sizes in middle:
        chained = _flat(_digits(chained, sizes), sizes)
    k = rng.randrange(len(last))
    return f"{_digits(chained, last)[k]} == {_digits(direct, last)[k]}", ranges


def head_split(rng):
    """Merge dims, split them again and permute."""
    sizes = [_factor(rng) for _ in range(rng.randint(3, 5))]
    index, ranges = _index(sizes)
    merged = _regrouped(rng, sizes)
    digits = _digits(_flat(_digits(_flat(index, sizes), merged), merged), sizes)
    order = rng.sample(range(len(sizes)), len(sizes))
    left, right = (_flat([side[k] for k in order], [sizes[k] for k in order]) for side in (digits, index))
    return f"{left} == {right}", ranges


def permute_back(rng):
    """Transposing a flat index and transposing back changes nothing."""
    sizes = [_size(rng) for _ in range(rng.randint(2, 4))]
    order = rng.sample(range(len(sizes)), len(sizes))
    permuted, digits = [sizes[k] for k in order], _digits("i0", sizes)
    again = _digits(_flat([digits[k] for k in order], permuted), permuted)
    return f"{_flat([again[order.index(k)] for k in range(len(sizes))], sizes)} == i0", [f"0 <= i0 < {_product(sizes)}"]


def digit_merge(rng):
    a, b, c = _size(rng), _size(rng), _size(rng)
    x = rng.choice(["i0", "i0", "(i0*3 + i1)", "(i0*1024 + i1)", "(i0 - i1)", "(i0*S + i1)", "(i0*64 + i1 + 1)"])
    text = rng.choice(
        [
            f"{x}%({a}*{b}*{c})%({a}*{b})//{a} == {x}//{a}%{b}",
            f"{x}//{a}//{b}%{c} == {x}%({a}*{b}*{c})//({a}*{b})",
            f"{x}//({a}*{b})%{c}*{b} + {x}//{a}%{b} == {x}//{a}%({b}*{c})",
            f"({x}//{a}*{a}*{b} + {x}%({a}*{b}*{c}))%({a}*{b}) == {x}%({a}*{b})",
            f"{x}%({a}*{b})//{a}*{a} + {x}%{a} == {x}%({a}*{b})",
            f"{x}//({a}*{b})*{b} + {x}%({a}*{b})//{a} == {x}//{a}",
            f"({x}//{a}%{b}*{a} + {x}%{a})//{c} == {x}%({a}*{b})//{c}",
            f"({x}%({a}*{b}) + i1%({a}*{c}))%{a} == ({x} + i1)%{a}",
            f"{x}*{a}%({a}*{b}) == {x}%{b}*{a}",
            f"{x}//{a}//{b} == {x}//{b}//{a}",
        ]
    )
    return text, ["i0 >= 0", "i1 >= 0"]


def tiling(rng):
    n = rng.choice(["S", "S", "(B*S)", "(S + H)", "(2*S)", "(B*S + 1)", "(S*S)", "(3*S + B*H)"])
    t = rng.choice(["T", "T", "(2*T)", "16", "(T*W)", "(T + 1)", "128"])
    k, tiles, inside = rng.choice([2, 3, 4, 8]), f"(({n} + {t} - 1)//{t})", f"0 <= i1 < {t}"
    full, divides = f"0 <= i0 < {n}//{t}", f"{n}%{t} == 0"
    return rng.choice(
        [
            (f"{tiles} == -((-{n})//{t})", []),
            (f"({tiles} - 1)*{t} + min({t}, {n} - ({tiles} - 1)*{t}) == {n}", []),
            (f"min(i0*{t} + i1, {n} - 1)//{t} == i0", [full, inside]),
            (f"(i0*{t} + i1)%({n}//{t}*{t}) == i0*{t} + i1", [divides, full, inside]),
            (f"((i0 + W)%{n} + {n} - W%{n})%{n} == i0", [f"0 <= i0 < {n}"]),
            (f"max(min({n}//{k}, {n}), 0) + ({n} - min({n}//{k}, {n})) == {n}", []),
            (f"B*{k}*({n}//{k})*H//(B*{n}) == H", [f"{n}%{k} == 0"]),
            (f"B*{t}*({n}//{t})*H//(B*{n}) == H", [divides]),
            (f"{n}//({n}//{t}) == {t}", [divides]),
            (f"{tiles} == {n}//{t}", [divides]),
            (f"{tiles} == {n}//{t} + (1 if {n}%{t} else 0)", []),
            (f"({n} + ({t} - {n}%{t})%{t})%{t} == 0", []),
            (f"({n} + ({t} - {n}%{t})%{t})//{t} == {tiles}", []),
            (f"i0//{t} < {tiles}", [f"0 <= i0 < {n}"]),
            (f"1 <= min({t}, {n} - i0*{t}) <= {t}", [f"0 <= i0 < {tiles}"]),
            (f"min((i0 + 1)*{t}, {n}) - i0*{t} == {t}", [full]),
            (f"i0%{t} < min({t}, {n} - i0//{t}*{t})", [f"0 <= i0 < {n}"]),
            (f"({tiles} + H - 1)//H == ({n} + {t}*H - 1)//({t}*H)", []),
            (f"(i0 + i1)%{n} == (i0 + i1 if i0 + i1 < {n} else i0 + i1 - {n})", [f"0 <= i0 < {n}", f"0 <= i1 < {n}"]),
            (f"(i0//({n}//{t})*{t} + i1)//{t} < {t}", [divides, f"0 <= i0 < {n}", inside]),
            (f"i0*{t} + H - 1 < {n}", [f"H <= {n}", f"0 <= i0 < ({n} - H)//{t} + 1"]),
        ]
    )


FAMILIES = (reshape_chain, head_split, digit_merge, tiling, permute_back)


def _mutant(rng, text):
    spot = rng.choice(list(re.finditer(rf"\b([{SIZES}]|\d+)\b", text)))
    old = spot.group()
    new = str(int(old) + 1) if old.isdigit() else rng.choice(SIZES.replace(old, ""))
    return text[: spot.start()] + new + text[spot.end() :]


def claims(count, seed=0):
    rng = random.Random(seed)
    for k in range(count):
        family = FAMILIES[k % len(FAMILIES)]
        text, ranges = family(rng)
        if mutated := rng.random() < 0.3:
            text = _mutant(rng, text)
        used = [size for size in SIZES if size in text + "".join(ranges)]
        yield Claim(family.__name__, text, [*(f"{size} >= 1" for size in used), *ranges], mutated)
