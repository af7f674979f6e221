"""Fake-tensor inference that leaves the graph's ShapeEnv and fake cache as they were.

`suppress_guards` is no substitute: it caches the op's result, so the same op later adds no guard at all.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._ordered_set import OrderedSet

from fxproof.verify.arith.terms import BOOL, apply
from fxproof.verify.shape_env import Untranslatable, shape_env_of, term_of


def _copied(env: ShapeEnv) -> ShapeEnv:
    fork = copy.copy(env)
    for name, value in vars(env).items():
        if isinstance(value, list | dict | set | OrderedSet):
            setattr(fork, name, value.copy())
    for name in ("deferred_runtime_asserts", "var_to_sources", "var_to_range_sloc"):
        setattr(fork, name, {key: copy.copy(value) for key, value in getattr(env, name).items()})
    fork.fake_tensor_cache = {}
    fork.frozen = fork.runtime_asserts_frozen = fork._error_on_new_guards = False
    fork.should_record_events = fork.check_recorded_events = fork._translation_validation_enabled = False
    return fork


def _enforced(env: ShapeEnv) -> list[Any]:
    assertions = (assertion for group in env.deferred_runtime_asserts.values() for assertion in group)
    return [entry.expr for entry in (*env.guards, *assertions)]


class Fork:
    """A copy of a graph's ShapeEnv, with a fake mode of its own."""

    def __init__(self, gm: fx.GraphModule) -> None:
        live = shape_env_of(gm)
        self.shape_env = ShapeEnv() if live is None else _copied(live)
        self.mode = FakeTensorMode(shape_env=self.shape_env, allow_non_fake_inputs=True)
        self.mode.cache_enabled = False  # static ops share one cache among all modes
        self._inherited = set(_enforced(self.shape_env))
        self._ranges = dict(self.shape_env.var_to_range)
        self._twins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def infer(self, target: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] = {}) -> Any:
        """`target` on the graph's values or on earlier results. The result belongs to the fork."""
        with disable_proxy_modes_tracing(), unset_fake_temporarily(), enable_python_dispatcher():
            args, kwargs = fx.node.map_aggregate((tuple(args), dict(kwargs)), self._rebound)
            with self.mode:
                return target(*args, **kwargs)

    def new_guards(self) -> list[Any]:
        """What the inference assumed, as conditions to prove. One with no translation cannot be proved."""
        found = [expr for expr in _enforced(self.shape_env) if expr not in self._inherited]
        for name, before in self._ranges.items():
            after = self.shape_env.var_to_range[name]
            found += [sympy.Ge(name, after.lower, evaluate=False)] if after.lower != before.lower else []
            found += [sympy.Le(name, after.upper, evaluate=False)] if after.upper != before.upper else []
        conditions = []
        for expr in found:
            try:
                conditions.append(term_of(expr))
            except Untranslatable:
                conditions.append(apply(str(expr), BOOL))
        return list(dict.fromkeys(conditions))

    def _rebound(self, value: Any) -> Any:
        if isinstance(value, torch.SymInt | torch.SymBool | torch.SymFloat):
            return type(value)(value.node.with_shape_env(self.shape_env))
        if not isinstance(value, FakeTensor) or value.fake_mode is self.mode:
            return value
        if id(value) not in self._twins:
            self._twins[id(value)] = value, self._twin(value)
        return self._twins[id(value)][1]

    def _twin(self, tensor: torch.Tensor) -> torch.Tensor:
        layout = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.untyped_storage().nbytes())
        sizes, strides, offset, nbytes = fx.node.map_aggregate(layout, self._rebound)
        with self.mode, self.shape_env.suppress_guards():
            storage = torch.empty((nbytes // tensor.element_size(),), dtype=tensor.dtype, device=tensor.device)
            return storage.as_strided(sizes, strides, offset)
