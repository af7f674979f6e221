"""What would make a skipped fold fire. Each answer is confirmed by trying the rule again, without applying it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from torch.fx import GraphModule

from fxproof.passes.attempts import Attempts, Limits
from fxproof.passes.remarks import Outcome, Remark
from fxproof.passes.unlock.names import Name, names_of
from fxproof.passes.unlock.search import Search
from fxproof.verify import Cause, Contract, Part
from fxproof.verify.arith.printing import show
from fxproof.verify.arith.terms import Bool, Term, symbols
from fxproof.verify.graphs.judge import GraphObligation, Judge
from fxproof.verify.rewriting import Rewriter


class Advice(NamedTuple):
    line: str | None = None
    where: str = ""
    condition: str = ""  # on sizes; there is no line for one that the user's code has no names for


def _bound(condition: Term) -> tuple[Term, str, int] | None:
    """As (symbol, "min" or "max" or "is", number), when it compares one symbol with a number."""
    if condition.op in ("le", "eq"):
        a, b = condition.args
        for x, n, kind in ((a, b, "max"), (b, a, "min")):
            if isinstance(x, Term) and x.op == "symbol" and isinstance(n, int):
                return x, kind if condition.op == "le" else "is", n
    return None


class Adviser:
    """For the skips of one graph, as the driver left it."""

    def __init__(self, gm: GraphModule, contract: Contract, limits: Limits, setting: Mapping[str, bool]) -> None:
        self.gm, self.contract, self.limits, self.setting = gm, contract, limits, setting
        self.exported = setting["exported"]
        self._rewriters: dict[Contract, Rewriter] = {}
        self._judges: dict[Any, Judge] = {}
        self._conditions: dict[Any, list[Term] | None] = {}
        self._advice: dict[Any, Advice] = {}

    @cached_property
    def names(self) -> dict[str, list[Name]]:
        return names_of(self.gm)

    def advice(self, remark: Remark) -> Advice:
        key = remark.attempt.rule, remark.attempt.node
        if key not in self._advice:
            is_open = remark.ruling is None and remark.verdict.cause in (None, Cause.NOT_REPLAYED, Cause.BUDGET)
            self._advice[key] = (is_open and (self._on_sizes(remark) or self._on_contract(remark))) or Advice()
        return self._advice[key]

    def _fires(self, remark: Remark, contract: Contract, assume: Sequence[Bool] = ()) -> bool:
        if contract not in self._rewriters:
            self._rewriters[contract] = Rewriter(self.gm, contract, **self.setting)
        rewriter, key = self._rewriters[contract], (contract, *assume)
        if key not in self._judges:
            self._judges[key] = Judge(rewriter.model.scope, rewriter.model.asserted).assuming(assume)
        rewriter.judge = self._judges[key]
        attempts = Attempts(rewriter, self.limits)
        with rewriter.model.scope.entered(), attempts:
            again = attempts.best(remark.attempt.rule, remark.attempt.node)
        return again is not None and again.ruling is Outcome.APPLIED

    def _on_contract(self, remark: Remark) -> Advice | None:
        looser = list(Contract)[list(Contract).index(self.contract) + 1 :]
        for contract in looser if remark.verdict.part in (Part.VALUE, Part.LAYOUT) else ():
            if self._fires(remark, contract):
                rounding = "; results may change" * (contract is Contract.FAST)
                return Advice(f'contract="{contract}"', f"an option of the compile{rounding}")
        return None

    def _on_sizes(self, remark: Remark) -> Advice | None:
        if remark.outcome is not Outcome.FALSE_FOR_SOME_SIZE:
            return None
        failed = (remark.verdict, remark.attempt.plan.also_fails)
        obligations = [x.obligation for x in failed if x is not None and isinstance(x.obligation, GraphObligation)]

        def holds(assume: Sequence[Bool]) -> bool:
            return self._fires(remark, self.contract, assume)

        # A model's layers share their obligations, and so the search. Each is still confirmed.
        key = remark.attempt.rule, tuple(x.claim for x in obligations), *(x is None for x in failed)
        if key not in self._conditions:
            self._conditions[key] = Search(obligations, holds, self._can_be_stated).weakest()
        conditions = self._conditions[key]
        return self._spelt(conditions) if conditions and holds(conditions) else None

    def _declared(self, symbol: Term) -> Any:
        return next((name.declared for name in self.names.get(symbol.name, ()) if name.declared), None)

    def _can_be_stated(self, condition: Term) -> bool:
        """Whether torch would accept the condition, and keep it as a premise."""
        bound, about = _bound(condition), symbols(condition)
        kind = bound[1] if bound else None
        if any(x.name.startswith("u") for x in about) and condition.op == "eq":
            return False  # such a size has no traced value to meet it
        if any(hasattr(self._declared(x), "vr") for x in about):
            return kind in ("min", "max")
        if self.exported:  # which runs without its guards, and checks no lower bound of 2 or less
            return kind == "max" or (kind == "min" and bound is not None and bound[2] > 2)
        return kind != "is" or not self._declared(about[0])

    def _spelt(self, conditions: list[Term]) -> Advice:
        about = [x.name for x in symbols(*conditions)]
        best = {symbol: names[0].text for symbol, names in self.names.items()}
        advice = Advice(condition=" and ".join(show(x, best) for x in conditions))
        places = [name.place for symbol in about for name in self.names.get(symbol, ()) if name.place]
        for place in places:
            there = {
                symbol: name.text
                for symbol in about
                for name in self.names.get(symbol, ())[::-1]
                if name.place == place
            }
            if len(there) < len(about):
                continue
            if not any(hasattr(self._declared(x), "vr") for x in symbols(*conditions)):
                line = "; ".join(f"torch._check({show(x, there).replace('%', ' % ')})" for x in conditions)
                return advice._replace(line=line, where=f"{place}{', and export again' * self.exported}")
            marks = [self._marked(x, there) for x in conditions]
            if all(marks):
                return advice._replace(line="; ".join(marks), where="in place of the mark_dynamic that is there")
        return advice

    def _marked(self, condition: Term, names: Mapping[str, str]) -> str:
        """`torch._check` may not narrow a range that the user has declared."""
        symbol, kind, number = _bound(condition) or (None, "", 0)
        if symbol is None or not hasattr(declared := self._declared(symbol), "vr"):
            return ""
        tensor, _, dim = names[symbol.name].removesuffix(")").rpartition(".size(")
        limits = {"min": declared.vr.lower, "max": declared.vr.upper, kind: number}
        given = "".join(f", {name}={n}" for name, n in limits.items() if str(n).isdigit())
        return f"torch._dynamo.mark_dynamic({tensor}, {dim}{given})"
