"""Fake-tensor inference that leaves the graph's ShapeEnv and fake cache as they were.

`suppress_guards` is no substitute: it caches the op's result, so the same op later adds no guard at all.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxproof.verify._torch import (
    FakeTensor,
    FakeTensorMode,
    OrderedSet,
    enable_python_dispatcher,
    in_kernel_invocation_manager,
    unset_fake_temporarily,
)
from fxproof.verify.arith.terms import BOOL, apply
from fxproof.verify.shapes.shape_env import Untranslatable, shape_env_of, term_of


def _copied(env: ShapeEnv) -> ShapeEnv:
    fork = copy.copy(env)
    for name, value in vars(env).items():
        if isinstance(value, list | dict | set | OrderedSet):
            setattr(fork, name, value.copy())
    for name in ("deferred_runtime_asserts", "var_to_sources", "var_to_range_sloc"):
        setattr(fork, name, {key: copy.copy(value) for key, value in getattr(env, name).items()})
    fork.fake_tensor_cache = {}
    vars(fork).pop("_check_frozen", None)  # guard mode's refusal of new guards
    fork.frozen = fork.runtime_asserts_frozen = fork._error_on_new_guards = False
    fork.should_record_events = fork.check_recorded_events = fork._translation_validation_enabled = False
    return fork


@contextmanager
def _outside_tracing() -> Iterator[None]:
    with disable_proxy_modes_tracing(), unset_fake_temporarily(), enable_python_dispatcher():
        yield


def _enforced(env: ShapeEnv) -> list[Any]:
    assertions = (assertion for group in env.deferred_runtime_asserts.values() for assertion in group)
    return [guard.expr for guard in env.guards] + [assertion.expr for assertion in assertions]


class Fork:
    """A copy of a graph's ShapeEnv, with a fake mode of its own."""

    def __init__(self, gm: fx.GraphModule) -> None:
        live = shape_env_of(gm)
        self.shape_env = ShapeEnv() if live is None else _copied(live)
        self.mode = FakeTensorMode(shape_env=self.shape_env, allow_non_fake_inputs=True)
        self.mode.cache_enabled = False  # static ops share one cache among all modes
        self._inherited = set(_enforced(self.shape_env))
        self._ranges = dict(self.shape_env.var_to_range)
        self._storages: dict[int, torch.UntypedStorage] = {}
        self._twins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def infer(self, target: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] = {}) -> Any:
        """`target` on the graph's values or on earlier results. The result belongs to the fork."""
        with _outside_tracing():
            args, kwargs = fx.node.map_aggregate((tuple(args), dict(kwargs)), self.rebound)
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

    def rebound(self, value: Any) -> Any:
        """A symbolic number or a fake tensor as the fork's own. Tensors that shared storage still do."""
        if isinstance(value, torch.SymInt | torch.SymBool | torch.SymFloat):
            return type(value)(value.node.with_shape_env(self.shape_env))
        if not isinstance(value, FakeTensor) or value.fake_mode is self.mode:
            return value
        if id(value) not in self._twins:
            self._twins[id(value)] = value, self._twin(value)
        return self._twins[id(value)][1]

    def _twin(self, tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        layout = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), storage.nbytes())
        sizes, strides, offset, nbytes = fx.node.map_aggregate(layout, self.rebound)
        with _outside_tracing(), self.shape_env.suppress_guards(), torch.no_grad():
            if storage._cdata not in self._storages:
                self._storages[storage._cdata] = torch.empty(
                    (nbytes,), dtype=torch.uint8, device="meta"
                ).untyped_storage()
            meta = torch.empty(0, dtype=tensor.dtype, device="meta")
            with in_kernel_invocation_manager(self.mode):
                meta.set_(self._storages[storage._cdata], offset, sizes, strides)
            return FakeTensor(self.mode, meta.requires_grad_(tensor.requires_grad), tensor.device)
