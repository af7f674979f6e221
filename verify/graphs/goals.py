"""The formulas that a claim comes to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from fxproof.verify._torch import OpOverload
from fxproof.verify.arith.sampling import conjuncts
from fxproof.verify.arith.terms import INT, Bool, Term, and_, eq, implies, mul, or_, rebuild, subterms
from fxproof.verify.elements import floats, folds, sums, values
from fxproof.verify.elements.axioms import READ, Everywhere, Point, axioms
from fxproof.verify.elements.encoding import Encoding
from fxproof.verify.elements.integers import fits
from fxproof.verify.graphs.claims import Claim, Step
from fxproof.verify.graphs.forms import Form, leaves
from fxproof.verify.ops.views import MAX_SIZE
from fxproof.verify.scope import Index, NoMeaning, Requirements, fresh_index, scope, within
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.tensors.tensor import Element, Tensor
from fxproof.verify.verdict import Part


class Goal(NamedTuple):
    part: Part
    formula: Bool
    given: tuple[Bool, ...]
    shared: frozenset[Term] = frozenset()  # terms that both sides compute
    shortcut: Goal | None = None  # the same goal with its sums as written, which may be equal term by term


def goals(claim: Claim) -> Iterator[Goal]:
    given = [*claim.given, *_bounded_sizes(claim)]
    for k in claim.assumed:
        given += claim.steps[k].form.conditions  # type: ignore[union-attr]
    for part in (Part.SHAPE, Part.DEFINED):
        yield Goal(part, _conditions(claim, part, given), tuple(given))
    elements, needs = _evaluated(claim)
    known = [
        Everywhere(index := fresh_index(need.sizes), need.sizes, need.holds(index))
        for k in claim.assumed
        for need in needs[k].everywhere
        if need.enforced
    ]
    for k in claim.demanded:
        for need in needs[k].everywhere:
            index = fresh_index(need.sizes)
            yield _at(Part.DEFINED, need.holds(index), Point(index, need.sizes), given, known)
    for old, new in claim.equal:
        index = fresh_index(claim.steps[old].sizes)
        a, b = elements[old](index), elements[new](index)
        formula = eq(a, b)
        if claim.ignores_zero_sign and isinstance(a, Term) and a.sort in floats.FORMATS:
            a, b = _unsigned(a, {}), _unsigned(b, {})
            formula = floats.same_but_for_zero_sign(a, b) if a is not b else True
        goal = _at(Part.VALUE, formula, Point(index, claim.steps[old].sizes), given, known)
        yield goal._replace(shared=frozenset(subterms(a)) & frozenset(subterms(b)))
    for part in (Part.LAYOUT, Part.ALIAS):
        yield Goal(part, _conditions(claim, part, given), tuple(given))


def without_idle_bounds(goal: Goal) -> Goal:
    """That a product of sizes fits int64 makes a query nonlinear, and helps only a goal that is about that limit."""
    if any(x.name == "wrap:int64" or _has_limit(x) for x in subterms(goal.formula)):
        return goal
    return goal._replace(given=tuple(x for x in conjuncts(*goal.given) if not _is_bound(x)))


def _has_limit(x: Term) -> bool:
    return any(isinstance(y, int) and abs(y) >= MAX_SIZE - 1 for y in x.args)


def _is_bound(x: Bool) -> bool:
    comparison = x.args[0] if isinstance(x, Term) and x.op == "not" else x
    return isinstance(comparison, Term) and comparison.op == "le" and _has_limit(comparison)


def _conditions(claim: Claim, part: Part, given: list[Bool]) -> Bool:
    return and_(*(condition for about, condition in claim.conditions if about is part and condition not in given))


def _bounded_sizes(claim: Claim) -> Iterator[Bool]:
    existing = (step for k, step in enumerate(claim.steps) if step.form is None or k in claim.assumed)
    for sizes in dict.fromkeys(step.sizes for step in existing):
        yield from _of_existing(sizes)


def _of_existing(sizes: Index) -> Iterator[Bool]:
    """A tensor that exists has a number of elements that fits int64."""
    yield from (and_(n >= 0, n <= MAX_SIZE) for n in sizes if isinstance(n, Term) and n.op != "symbol")
    if sum(isinstance(n, Term) for n in sizes) > 1:
        yield mul(*sizes) <= MAX_SIZE


def once_run(form: Form) -> Iterator[Bool]:
    """What is true of sizes once a call has run, beside what it requires: torch passes integers as int64."""
    if isinstance(form.op, OpOverload):
        yield from (fits(x, "int64") for x in leaves(form.args) if isinstance(x, Term) and x.sort == INT)
        yield from (fact for x in leaves(form.results) if type(x) is Layout for fact in _of_existing(x.sizes))


def at_corners(claim: Claim) -> Iterator[Bool]:
    """What the assumed steps check of their first and last elements, where that is about sizes alone."""
    needs = _evaluated(claim)[1]
    for need in (need for k in claim.assumed for need in needs[k].everywhere if need.enforced):
        for corner in ((0,) * len(need.sizes), tuple(size - 1 for size in need.sizes)):
            fact = Encoding()(implies(within(corner, need.sizes), need.holds(corner)))
            if all(x.op not in ("apply", "builtin") and not x.name.startswith("#") for x in subterms(fact)):
                yield fact


def _evaluated(claim: Claim) -> tuple[list[Any], list[Requirements]]:
    elements: list[Any] = []
    needs: list[Requirements] = []
    for k, step in enumerate(claim.steps):
        element, need = _unknown(k, step), Requirements()
        if step.form and step.form.meaning:
            sources = [elements[n] for n in step.operands] or [element] * len(step.form.layouts)
            results, need = step.form.run([*map(Tensor, step.form.layouts, sources)])
            element = leaves(results)[step.pick].element if step.form.transparent else element
        elif k in claim.demanded:
            raise NoMeaning(step.form.name)  # type: ignore[union-attr]
        elements.append(element)
        needs.append(need)
    return elements, needs


def _unknown(k: int, step: Step) -> Any:
    def element(index: Index) -> Element:
        place = (0 if size == 1 else i for i, size in zip(index, step.sizes, strict=True))
        return values.unknown(f"{READ}{k}", step.dtype, *place)

    return element


def _at(part: Part, formula: Bool, point: Point, given: list[Bool], known: list[Everywhere]) -> Goal:
    if formula is True:
        return Goal(part, True, ())

    def goal(written: Bool) -> Goal:
        return Goal(part, written, (*given, within(*point), *axioms(written, known, [point])))

    normal = sums.normalised(formula, within(*point))
    one_sum_each = normal is not formula and sum(bool(folds.parse(x)) for x in folds.outside_bodies(formula)) == 2
    return goal(or_(formula, normal))._replace(shortcut=goal(formula) if one_sum_each else None)


def _unsigned(x: Any, done: dict[Term, Any]) -> Any:
    """Equal to `x` but for the sign of a zero, without the additions of zero that only that sign could show."""
    if not isinstance(x, Term) or x.sort not in floats.FORMATS or scope().nan_bits:
        return x
    if x not in done:
        build = {"add": floats.add, "mul": floats.mul, "neg": floats.neg}.get(x.name)
        if build:
            operands = [_unsigned(y, done) for y in x.args]
            others = [y for y in operands if floats.value_of(y) != 0]
            done[x] = others[0] if x.name == "add" and len(others) == 1 else build(*operands)  # type: ignore[operator]
        elif x.name in ("convert", "div") or x.op == "ite":
            operands = [y if x.name == "div" and k else _unsigned(y, done) for k, y in enumerate(x.args)]
            done[x] = floats.convert(operands[0], x.sort) if x.name == "convert" else rebuild(x, operands)
        else:
            done[x] = x
    return done[x]
