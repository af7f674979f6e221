"""What `--pass` names: registered rules, blind edits, torch_npu's passes, or any function of a graph."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fxproof.corpus import _torch as private
from fxproof.corpus import mutants, torch_npu
from fxproof.corpus.outcomes import Setup, Unusable
from fxproof.corpus.programs.program import Stage
from fxproof.corpus.subjects import Subject

_ATEN: tuple[Stage, ...] = ("aten", "inductor")
_ANY_ATEN: tuple[Stage, ...] = (*_ATEN, "export")
_TORCH_NPU, _GUESSES = "torch_npu", "guesses"
_BLIND = {_GUESSES: mutants.guess, "mutants": mutants.mutate}

# The passes that fired, and (pass, reason) for each that raised and was caught.
Applied = tuple[Sequence[str], Sequence[tuple[str, str]]]


@dataclass(frozen=True)
class Rewriter:
    name: str
    stages: tuple[Stage, ...]
    apply: Callable[[Subject], Applied]  # edits its graph
    proved: bool = False


class Listing(NamedTuple):
    """One pass of a target."""

    spec: str  # what --pass takes to fuzz it alone
    stages: tuple[Stage, ...]
    ops: tuple[str, ...] = ()  # the ops that a rule is registered on


class Target(NamedTuple):
    rewriters: list[Rewriter]  # in the order in which they run
    passes: dict[str, Listing]


@functools.cache
def target_of(setup: Setup) -> Target:
    import_all(setup.imports)
    target, rule_names = Target([], {}), []
    for spec in setup.passes:
        if spec.partition(":")[0] == _TORCH_NPU:
            _add_torch_npu(target, spec)
        elif spec in _BLIND:
            _add_blind(target, spec, setup.contract)
        elif ":" in spec:
            fx_pass = _resolved(spec, pkgutil.resolve_name)
            if not callable(fx_pass):
                raise Unusable(f"--pass {spec} is not a function")
            _add_foreign(target, spec.partition(":")[2], spec, _ATEN, fx_pass)
        else:
            rule_names.append(spec)
    if rule_names or not setup.passes:
        _add_rules(target, rule_names or None, setup.contract)
    if not setup.passes and setup.is_reference:  # a false proof shows on the CPU, so no device's time goes on it
        _add_blind(target, _GUESSES, setup.contract)
    return target


def import_all(modules: Sequence[str]) -> None:
    for module in modules:
        _resolved(module, importlib.import_module)


def _resolved(name: str, load: Callable[[str], Any]) -> Any:
    try:
        return load(name)
    except Exception as error:
        raise Unusable(f"cannot import {name}: {type(error).__name__}: {error}") from error


def _add_foreign(target: Target, name: str, spec: str, stages: tuple[Stage, ...], fx_pass: torch_npu.Pass) -> None:
    def apply(subject: Subject) -> Applied:
        fx_pass(subject.gm.graph)
        return [name], []

    target.rewriters.append(Rewriter(name, stages, apply))
    target.passes[name] = Listing(spec, stages)


def _add_torch_npu(target: Target, spec: str) -> None:
    try:
        theirs, pre_grad = torch_npu.passes(), torch_npu.passes("pre")
    except torch_npu.Unavailable as error:
        raise Unusable(str(error)) from error
    wanted = spec.partition(":")[2]
    if wanted and wanted not in theirs:
        raise Unusable(f"torch_npu has no pass {wanted!r}; its passes are {', '.join(theirs)}")
    for name in [wanted] if wanted else theirs:
        _add_foreign(target, name, f"{_TORCH_NPU}:{name}", ("dynamo",) if name in pre_grad else _ATEN, theirs[name])


def _add_blind(target: Target, name: str, contract: str) -> None:
    def apply(subject: Subject) -> Applied:
        return [name] if subject.example and _BLIND[name](subject, contract) else [], []

    target.rewriters.append(Rewriter(name, _ATEN, apply, proved=True))
    target.passes[name] = Listing(name, _ATEN)


def _add_rules(target: Target, names: list[str] | None, contract: str) -> None:
    from fxproof.passes import optimize, registry

    def apply(subject: Subject) -> Applied:
        audit = optimize(subject.gm, names, contract, final_outputs=subject.final_outputs)
        fired = sorted({remark.pass_name for remark in audit.applied})
        return fired, [(remark.pass_name, remark.verdict.reason) for remark in audit.errors]

    try:
        rules = registry.selected(names)
    except ValueError as error:
        raise Unusable(
            f"{error}. --pass also takes {', '.join(_BLIND)}, {_TORCH_NPU}, {_TORCH_NPU}:NAME and MODULE:FUNCTION"
        ) from error
    for rule in rules:
        ops = [op_name for op in rule.ops for op_name in private.op_names(op)]
        for name in (rule.name, *rule.also):
            if names is None or name in names:
                earlier = target.passes.get(name, Listing(name, _ANY_ATEN))
                target.passes[name] = earlier._replace(ops=(*earlier.ops, *ops))
    target.rewriters.append(Rewriter("optimize", _ANY_ATEN, apply, proved=True))
