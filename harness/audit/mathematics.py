"""An obligation, and the point at which it fails, for a person to read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import Any

from fxproof.passes.unlock.search import sizes_in, smallest_failure
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.sampling import conjuncts
from fxproof.verify.arith.terms import Expr, Term, eq, subterms
from fxproof.verify.elements import floats, folds, integers
from fxproof.verify.elements.axioms import READ
from fxproof.verify.elements.encoding import BitPrecise, Encoding, encodings
from fxproof.verify.graphs.judge import GraphObligation
from fxproof.verify.shapes.shape_env import MAX_SIZE

MOST_PREMISES, LONGEST_LINE = 12, 2000
_TELLING = (-0.0, math.inf, math.nan)


def _letters(letters: str) -> Iterator[str]:
    return chain(letters, (f"{letters[0]}{k}" for k in count(2)))


def _step_read(x: Term) -> int | None:
    name = integers.name_and_dtype(x)[0] or x.name
    return int(name.removeprefix(READ)) if x.op == "apply" and name.startswith(READ) else None


def _tensors(obligation: GraphObligation) -> dict[int, str]:
    """A letter for each step whose elements are unknown."""
    reads = (_step_read(x) for x in subterms(*(goal.formula for goal, _, _ in obligation.asked)))
    return dict(zip(sorted({step for step in reads if step is not None}), _letters("abcde")))


def _spelling(roots: list[Expr], tensors: Mapping[int, str]) -> dict[str, str]:
    indices = sorted({x.name for x in subterms(*roots) if x.name.startswith("#")}, key=lambda name: (len(name), name))
    names = dict(zip(indices, _letters("ijklm")))
    for x in (x for x in subterms(*roots) if x.op == "apply"):
        name, dtype = integers.name_and_dtype(x)
        if (step := _step_read(x)) is not None:
            names[x.name] = tensors.get(step, f"t{step}")
        elif (value := floats.value_of(x)) is not None:
            names[x.name] = repr(value)
        elif fold := folds.parse(x):
            names[x.name] = f"over_{fold.kind.split()[0]}"
        else:
            names[x.name] = (dtype if name == "wrap" else name or x.name).replace(" ", "_")
    return names


def _is_obvious(premise: Any) -> bool:
    """That a size fits int64, or that an index is not negative."""
    is_index = premise.op == "le" and premise.args[0] == 0 and _is_index(premise.args[1])
    numbers = (n for x in subterms(premise) if x.op == "le" for n in x.args if isinstance(n, int))
    return is_index or any(abs(n) >= MAX_SIZE for n in numbers)


def _is_index(x: Expr) -> bool:
    return isinstance(x, Term) and x.op == "symbol" and x.name.startswith("#")


def _premise(x: Any, names: Mapping[str, str]) -> str:
    if x.op == "not" and x.args[0].op == "le" and _is_index(index := x.args[0].args[1]):
        return f"for    {show(index, names)} in range({show(x.args[0].args[0], names)})"
    return f"assume {show(x, names)}"


def written(obligation: GraphObligation, sizes: Mapping[str, str]) -> str:
    """The goal that failed, or all the goals of a proof."""
    is_proved = obligation.asked[-1][2].proved
    tensors = _tensors(obligation)
    lines = []
    for step, letter in tensors.items():
        found = obligation.claim.steps[step]
        shape = ", ".join(show(n, sizes) for n in found.sizes)
        lines.append(f"let    {letter} be any {str(found.dtype).removeprefix('torch.')}[{shape}]")
    for goal, _, answer in obligation.asked if is_proved else obligation.asked[-1:]:
        if goal.formula is True:
            return "The two sides come to the same formula, so no premise is needed."
        premises = [x for x in dict.fromkeys(conjuncts(*answer.obligation.used, *goal.given)) if isinstance(x, Term)]
        premises = [x for x in premises if not _is_obvious(x)]
        premises.sort(key=lambda x: getattr(x, "size", 0))
        names = _spelling([goal.formula, *premises[:MOST_PREMISES]], tensors) | dict(sizes)
        lines += ["", *sorted(_premise(x, names) for x in premises[:MOST_PREMISES])]
        lines += [f"assume {len(premises) - MOST_PREMISES} more, which the SMT-LIB has"] * (
            len(premises) > MOST_PREMISES
        )
        lines.append(f"show   {show(goal.formula, names)}   [{goal.part}]")
    return "\n".join(x if len(x) <= LONGEST_LINE else f"{x[:LONGEST_LINE]}..." for x in lines).strip()


def witness(obligation: GraphObligation, sizes: Mapping[str, str]) -> str:
    """The smallest sizes at which Z3 finds it false; or elements, when it is false at the traced sizes too."""
    if not obligation.holds_as_traced:
        return _failing_elements(obligation)
    return ", ".join(f"{sizes.get(name, name)} = {n}" for name, n in (smallest_failure(obligation) or {}).items())


def _failing_elements(obligation: GraphObligation) -> str:
    goal = obligation.asked[-1][0]
    unknown = [x for x in folds.outside_bodies(goal.formula) if _step_read(x) is not None or folds.parse(x)]
    if any(folds.parse(x) and x not in goal.shared for x in unknown):
        return ""  # Z3 knows too little of a reduction to say where two of them differ
    fractional = [x for x in unknown if x.sort in floats.FORMATS]
    pins = [eq(x, obligation.premises.hints[x.name]) for x in sizes_in(obligation)]
    with obligation.judge.scope.entered():
        *_, encode = encodings([goal.formula, *goal.given], goal.shared)
        if not unknown or (fractional and not isinstance(encode, BitPrecise)):
            return ""
        formula, given = encode(goal.formula), [*map(encode, goal.given), *pins]
        values = [_encoded(x, encode) for x in unknown]
        # A value that a person recognises, before whichever Z3 likes.
        choices = [[eq(x, floats.constant(value, x.sort)) for x in fractional] for value in _TELLING if fractional]
        for choice in [*choices, []]:
            answer = obligation.premises.entails(formula, [*given, *map(encode, choice), *encode.facts], effort=0.05)
            found = [(x, answer.value(value)) for x, value in zip(unknown, values)]
            if shown := dict.fromkeys(_element(x, value) for x, value in found if value is not None):
                return f"element{'s' * (len(shown) > 1)} {', '.join(shown)}"
    return ""


def _encoded(x: Term, encode: Encoding) -> Any:
    dtype = integers.name_and_dtype(x)[1]
    return encode.bits.low(x, integers.BITS[dtype]) if dtype and isinstance(encode, BitPrecise) else encode(x)


def _element(x: Term, value: Any) -> str:
    dtype = integers.name_and_dtype(x)[1]
    return f"{integers.wrapped(value, dtype) if dtype else value} ({dtype or x.sort.lower()})"
