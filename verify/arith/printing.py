"""Terms in Python's syntax."""

from __future__ import annotations

from collections.abc import Mapping

from fxproof.verify.arith.terms import Expr, Term, mul, subterms

CONDITIONAL, OR, AND, NOT, COMPARISON, SUM, PRODUCT, ATOM = range(8)
MAX_LENGTH = 20_000  # a shared tree can be exponentially longer as text


def show(expr: Expr, names: Mapping[str, str] = {}) -> str:
    """`names` replaces the names of symbols and functions."""
    printer = _Printer(names)
    for term in subterms(expr):
        printer.at(term, CONDITIONAL)  # operands first, so that depth costs no recursion
    return printer.at(expr, CONDITIONAL)


def _is_negative(x: Expr) -> bool:
    first = x.args[0] if isinstance(x, Term) and x.op == "mul" else x
    return isinstance(first, int) and first < 0


class _Printer:
    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names
        self.done: dict[Term, tuple[str, int]] = {}

    def at(self, x: Expr, least: int) -> str:
        """In brackets if it binds more loosely than `least`."""
        if not isinstance(x, Term):
            return f"({x})" if x < 0 and least == ATOM else str(x)
        if x not in self.done:
            text, level = self._format(x)
            self.done[x] = (text, level) if len(text) <= MAX_LENGTH else (text[:MAX_LENGTH] + "...", level)
        text, level = self.done[x]
        return text if level >= least else f"({text})"

    def _reading_order(self, x: Expr) -> str:
        """Indices, in lower case, before sizes."""
        return self.at(x, ATOM).swapcase()

    def _format(self, term: Term) -> tuple[str, int]:
        op, args, at = term.op, term.args, self.at
        if op == "add":
            first, *rest = sorted(args, key=lambda x: (_is_negative(x), isinstance(x, int), self._reading_order(x)))
            tail = (f" - {at(mul(-1, x), PRODUCT)}" if _is_negative(x) else f" + {at(x, PRODUCT)}" for x in rest)
            return at(first, SUM) + "".join(tail), SUM
        if op == "mul":
            return self._product(args), PRODUCT
        if op in ("floordiv", "mod"):
            return f"{at(args[0], PRODUCT)}{'//' if op == 'floordiv' else '%'}{at(args[1], ATOM)}", PRODUCT
        if op == "ite":
            return f"{at(args[1], OR)} if {at(args[0], OR)} else {at(args[2], CONDITIONAL)}", CONDITIONAL
        if op in ("le", "eq"):
            return self._comparison(term, True), COMPARISON
        if op == "not":
            if isinstance(args[0], Term) and args[0].op in ("le", "eq"):
                return self._comparison(args[0], False), COMPARISON
            return f"not {at(args[0], NOT)}", NOT
        if op in ("and", "or"):
            # A division comes last, after the tests that may guard it.
            guards_first = sorted(args, key=lambda x: (x.divides and x.size, at(x, NOT)))  # type: ignore[union-attr]
            return f" {op} ".join(at(x, NOT) for x in guards_first), AND if op == "and" else OR
        name = self.names.get(term.name, term.name) or op
        operands = [at(x, CONDITIONAL) for x in args]
        if op in ("min", "max"):
            operands.sort(key=lambda text: (text.lstrip("-").isdigit(), text))
        return f"{name}({', '.join(operands)})" if args else name, ATOM

    def _product(self, args: tuple[Expr, ...]) -> str:
        factor = args[0] if isinstance(args[0], int) else 1
        terms = [x for x in args if isinstance(x, Term)]
        first, *rest = sorted(terms, key=lambda x: (x.op not in ("floordiv", "mod"), self._reading_order(x)))
        tail = "".join(f"*{self.at(x, ATOM)}" for x in rest)
        if factor == 1 or (factor > 0 and first.op in ("floordiv", "mod")):
            return self.at(first, PRODUCT) + tail + (f"*{factor}" if factor > 1 else "")
        return ("-" if factor == -1 else f"{factor}*") + self.at(first, ATOM) + tail

    def _comparison(self, term: Term, holds: bool) -> str:
        a, b = term.args
        left, right = self.at(a, SUM), self.at(b, SUM)
        if term.op == "eq":
            if isinstance(a, int) or (isinstance(b, Term) and (-len(left), left) > (-len(right), right)):
                left, right = right, left
            return f"{left} {'==' if holds else '!='} {right}"
        if holds:
            return f"{right} >= {left}" if isinstance(a, int) else f"{left} <= {right}"
        return f"{left} > {right}" if isinstance(b, int) else f"{right} < {left}"
