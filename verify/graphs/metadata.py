"""Between torch's fake values and ours. Only inputs and ops with no meaning are read from torch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import fx

from fxproof.verify._torch import (
    FakeTensor,
    FakeTensorMode,
    OpOverload,
    call_bound,
    expression_as_traced,
    fake_tensor,
)
from fxproof.verify.arith.sampling import Evaluator
from fxproof.verify.arith.terms import BOOL, INT, Expr, Int, Term, and_, maximum, mul, substitute, subterms, symbol
from fxproof.verify.elements.values import sort_of
from fxproof.verify.graphs.forms import Foreign, Form, leaves, mapped, tidy
from fxproof.verify.graphs.tracing_gaps import Doubtful, has_doubtful_strides, holds_for_small_sizes, symbols_in
from fxproof.verify.ops.effects import Effect, written_arguments
from fxproof.verify.scope import Undecided, surely
from fxproof.verify.shapes.fork import Fork
from fxproof.verify.shapes.shape_env import Untranslatable, shape_env_of, sympy_of, term_of, traced_values
from fxproof.verify.tensors.layout import Layout, dense_order, reach, unknown_strides

_MISSING = Foreign()


def _terms_in(x: Any) -> Iterator[Term]:
    return subterms(*((*x.sizes, *x.strides, x.offset) if type(x) is Layout else (x,)))


def is_expressible(x: Any) -> bool:
    """Whether a layout, a scalar or a condition is made of sizes alone."""
    return all(y.op != "apply" and y.sort in (INT, BOOL) for y in _terms_in(x))


def torch_can_hold(x: Any) -> bool:
    """Sympy recurses without end on some conditional sizes."""
    return is_expressible(x) and all(y.op != "ite" for y in _terms_in(x))


def _length(x: Layout) -> Int:
    """Of the storage that a tensor needs."""
    with suppress(Undecided):
        if x.offset == 0 and dense_order(x) is not None:
            return mul(*x.sizes)
    return x.offset + reach(x) + 1


class Metadata:
    def __init__(self, gm: fx.GraphModule) -> None:
        self.gm, self.shape_env = gm, shape_env_of(gm)
        self._backed = traced_values(self.shape_env) if self.shape_env else {}
        self._inferred: dict[Form, Any] = {}
        self._torch_values: dict[Term | Layout, Any] = {}
        self._believable: dict[Any, bool] = {}
        self._data_dependent: set[Term] = set()
        self._unnamed = itertools.count()

    def is_backed(self, size: Term) -> bool:
        """Whether the symbol is a size or an integer among the inputs, and does not depend on data."""
        return size.name in self._backed

    def of_input(self, value: Any) -> Any:
        return mapped(value, lambda x: self._described(x, term_of))

    def of_opaque(self, node: fx.Node, form: Form) -> Any:
        """The results of a call with no meaning."""
        results = self._recorded(node, form)
        key = form, *(x.sizes for x in leaves(results) if type(x) is Layout)
        if key not in self._believable:
            rank_is_open = isinstance(form.gap, Undecided) and "squeeze" in form.name
            from_doubtful = any(isinstance(x, Doubtful) for x in leaves(form.args))
            is_doubtful = rank_is_open or from_doubtful or self._may_depend_on_data(form, results)
            self._believable[key] = not is_doubtful and holds_for_small_sizes(form, results)
        # The fake mode gives two equal calls one data-dependent size, even across a write to an overlapping input.
        own = {x for x in symbols_in(results) if not self.is_backed(x)} - set(symbols_in(form.args))
        is_repeat = not own.isdisjoint(self._data_dependent) and self._has_writes
        self._data_dependent |= own
        if self._believable[key] and not is_repeat:
            return results
        return mapped(results, lambda x: x if x is None else Doubtful())

    def _may_depend_on_data(self, form: Form, results: Any) -> bool:
        """A trace on real tensors has no ShapeEnv, and records the sizes that the example's elements gave."""
        if self.shape_env or results is None or form.in_place:
            return False
        return not isinstance(form.op, OpOverload) or self._inferred_once(form) is _MISSING

    def _inferred_once(self, form: Form) -> Any:
        if form not in self._inferred:
            self._inferred[form] = self.inferred(form)
        return self._inferred[form]

    @cached_property
    def _has_writes(self) -> bool:
        calls = (node.target for node in self.gm.graph.nodes if isinstance(node.target, OpOverload))
        return any(written_arguments(op) != frozenset() for op in calls)

    def _recorded(self, node: fx.Node, form: Form) -> Any:
        """Inferred afresh where that is possible, since `meta` may be stale."""
        inferable = isinstance(form.op, OpOverload) and form.effect not in (Effect.UNKNOWN, Effect.ASSERTION)
        certain_strides = all(map(is_expressible, form.layouts)) and not isinstance(form.gap, Undecided)
        certain_strides = certain_strides and not has_doubtful_strides(form)
        inferable = inferable and certain_strides and not node.meta.get("unbacked_bindings")
        if inferable and (inferred := self._inferred_once(form)) is not _MISSING:
            return inferred
        if "val" not in node.meta:
            return None if form.effect is Effect.ASSERTION else Foreign()
        results = mapped(node.meta["val"], lambda x: self._described(x, self._as_traced))
        if certain_strides:
            return results
        seen = [x.sizes + x.strides for x in form.layouts]
        rule = f"{form.name} {next(self._unnamed)}"
        return mapped(
            results,
            lambda x: x._replace(strides=unknown_strides(rule, len(x.sizes), *seen)) if type(x) is Layout else x,
        )

    def inferred(self, form: Form) -> Any:
        """By torch's fake kernel, in a fork. `Foreign` unless that holds at every size."""
        if not all(map(torch_can_hold, leaves(form.args))):
            return _MISSING
        try:
            fork = Fork(self.gm)
            results = call_bound(form.op, mapped(form.args, self.torch_value), fork.infer)
        except Exception:  # torch cannot say, so the graph's own record stands
            return _MISSING
        new_symbols = len(fork.shape_env.var_to_range) > (len(self.shape_env.var_to_range) if self.shape_env else 0)
        if new_symbols or not surely(and_(*fork.new_guards())):
            return _MISSING
        return self.of_input(results)

    def _as_traced(self, value: Any) -> Expr:
        if isinstance(value, int):
            return value
        expression = expression_as_traced(value)
        is_backed = self.shape_env is None or all(x.name in self._backed for x in expression.free_symbols)
        return term_of(value if is_backed else expression)

    def _described(self, value: Any, read: Callable[[Any], Expr]) -> Any:
        def term(x: Any) -> Any:
            try:
                return read(x)
            except Untranslatable:
                sort = BOOL if isinstance(x, torch.SymBool) else INT if isinstance(x, torch.SymInt) else None
                return symbol(f"#{expression_as_traced(x)}", sort or sort_of(torch.float64))

        if isinstance(value, torch.SymFloat):
            return symbol(f"#{expression_as_traced(value)}", sort_of(torch.float64))
        if isinstance(value, torch.SymInt | torch.SymBool):
            return tidy(term(value))
        if not isinstance(value, torch.Tensor):
            return value if isinstance(value, int | float | str | torch.dtype | torch.device | None) else Foreign()
        plain = type(value) in (FakeTensor, torch.Tensor, torch.nn.Parameter) and value.layout is torch.strided
        if not plain or value.is_nested or value.is_quantized or value.is_conj() or value.is_neg():
            return Foreign()
        sizes, strides = tuple(map(term, value.shape)), tuple(map(term, value.stride()))
        if any(x.op == "max" for x in subterms(*strides)):
            # Torch writes max(1, size) in strides for the sake of empty tensors, whose strides are not modelled.
            nonempty = {maximum(1, size): size for size in sizes if isinstance(size, Term)}
            strides = tuple(substitute(x, nonempty) for x in strides)  # type: ignore[arg-type]
        return tidy(Layout(sizes, strides, value.dtype, value.device))

    @cached_property
    def _mode(self) -> FakeTensorMode:
        values = (x for node in self.gm.graph.nodes for x in leaves(node.meta.get("val")))
        modes = (x.fake_mode for x in values if isinstance(x, FakeTensor))
        return next(modes, None) or FakeTensorMode(shape_env=self.shape_env)

    def torch_value(self, x: Any, shares: torch.Tensor | None = None) -> Any:
        """A fake value for a layout or a term. `shares` is the fake tensor that owns the layout's storage."""
        if type(x) is Layout:
            if x not in self._torch_values:
                self._torch_values[x] = mapped((x.sizes, x.strides, x.offset, _length(x)), self.torch_value)
            sizes, strides, offset, length = self._torch_values[x]
            if shares is None:
                return fake_tensor(self._mode, (length, x.dtype), x.device, sizes, strides, offset)
            start = shares.storage_offset()
            offset = offset if type(start) is int and not start else start + offset
            return fake_tensor(self._mode, shares, x.device, sizes, strides, offset)
        if not isinstance(x, Term):
            return x
        if x not in self._torch_values:
            env = self.shape_env
            assert env is not None
            expression = sympy_of(x, env)
            if x.sort == BOOL:
                self._torch_values[x] = env.create_symboolnode(expression)
            else:
                self._torch_values[x] = env.create_symintnode(expression, hint=Evaluator(self._backed).attempt(x))
        return self._torch_values[x]
