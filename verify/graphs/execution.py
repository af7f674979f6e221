"""Runs a whole graph symbolically. The old and the new graph share one table of calls, so equal calls are one value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import fx

from fxproof.verify._torch import OpOverload
from fxproof.verify.arith.terms import BOOL, Bool, apply, or_, sort_of
from fxproof.verify.graphs.claims import Value
from fxproof.verify.graphs.forms import Form, Forms, leaves, mapped
from fxproof.verify.graphs.heap import NOTHING, Heap, Ref
from fxproof.verify.graphs.tracing_gaps import TRACKED_DETACH, changes_only_itself, hidden_mode
from fxproof.verify.ops.effects import Effect, changes_metadata, out_of_place
from fxproof.verify.ops.table import MEANINGS, aten, bind
from fxproof.verify.ops.views import strided
from fxproof.verify.scope import NoMeaning, covers, scope, surely
from fxproof.verify.tensors.layout import Layout, contiguous_strides, dense_order, reach
from fxproof.verify.verdict import Contract


class Calls(Protocol):
    forms: Forms
    start: Value
    is_old: bool

    def transparent(self, node: fx.Node, form: Form, operands: Sequence[Value]) -> Any:
        """The results of a call with a meaning."""

    def opaque(self, node: fx.Node, identity: Any, operands: Sequence[Value], results: Callable[[], Any]) -> Any:
        """The results of a call that only an equal call can equal. `results` gives their layouts."""

    def place(self, where: Any) -> Value:
        """A value that stands for this position in a storage, and equals no other."""

    def described(self, node: fx.Node, form: Form) -> Any:
        """The layouts of the results of a call with no meaning."""


class Execution:
    def __init__(self, calls: Calls, *, overlap: bool, tracks_gradients: bool) -> None:
        self.calls, self.overlap, self.tracks_gradients = calls, overlap, tracks_gradients
        self.node: fx.Node
        self.heap = Heap(calls.start, self._view, self._made, self._state)
        self.order = calls.start  # the history of random draws and unknown ops
        self.empties = 0
        self._has_unknown_aliases = False
        self.conditions: dict[Bool, None] = {}  # what the calls require of sizes
        self.forms: dict[Form, None] = {}
        self.assertions: dict[Any, str] = {}
        self.asserted: dict[Any, Bool] = {}  # the conditions of those assertions that are about scalars
        self.arguments: list[Ref] = []
        self.outputs: Any = None

    def run(self, graph: fx.Graph, inputs: Sequence[Any], attribute: Callable[[fx.Node], Any]) -> None:
        env: dict[fx.Node, Any] = {}
        held: dict[Any, Any] = {}
        remaining = enumerate(inputs)
        for node in graph.nodes:
            self.node = node
            if node.op == "placeholder":
                position, value = next(remaining)
                env[node] = self._input(value, ("input", position))
                self.arguments += [x for x in leaves(env[node]) if isinstance(x, Ref)]
            elif node.op == "get_attr":
                env[node] = held.setdefault(node.target, self._input(attribute(node), ("attribute", node.target)))
            else:
                args, kwargs = mapped((node.args, node.kwargs), lambda x: env[x] if isinstance(x, fx.Node) else x)
                if node.op == "output":
                    self.outputs = args[0]
                else:
                    covers(node.op == "call_function", f"{node.op} nodes")
                    env[node] = self._call(self._op(node), args, kwargs)

    def _op(self, node: fx.Node) -> Any:
        if node.target is aten.detach.default and self.tracks_gradients:
            return TRACKED_DETACH
        if isinstance(node.target, OpOverload) or node.target in MEANINGS:
            return node.target
        # Python code can tell a list from a tuple, as in `x[[0, 1]]` and `x[0, 1]`.
        has_list = any(isinstance(x, list) for x in (*node.args, *node.kwargs.values()))
        return (
            (node.target, str(fx.node.map_aggregate((node.args, node.kwargs), lambda _: 0)))
            if has_list
            else node.target
        )

    def _input(self, value: Any, label: Any) -> Any:
        count = iter(range(len(leaves(value))))
        return mapped(value, lambda x: self._shared(x, (*label, next(count))) if isinstance(x, Value) else x)

    def _shared(self, value: Value, label: Any) -> Ref:
        ref = Ref(value.layout, value)
        ref.storage.starts_at_zero = False
        self.heap.share(ref.storage, label)
        if label[0] != "result":
            ref.storage.seen = self.calls.start
        return ref

    def _state(self, identity: Any, operands: Sequence[Value], layout: Layout) -> Value:
        return self.calls.opaque(self.node, identity, operands, lambda: layout)

    def _view(self, form: Form, operands: Sequence[Value]) -> Any:
        return self.calls.transparent(self.node, form, operands)

    def _made(self, op: Any, args: Sequence[Any], operands: Sequence[Value]) -> Value:
        form, _ = self.calls.forms.of(op, tuple(args))
        if form.gap:
            raise form.gap
        return self._view(form, operands)

    def _call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op is operator.getitem and isinstance(args[0], tuple) and isinstance(args[1], int):
            return args[0][args[1]]
        if changes_metadata(op):
            covers(op is not aten.detach_.default or getattr(args[0], "parent", True) is None, "detach_ of a view")
            op = self._as_view(op)
        if (
            op is aten.masked_select.default
            and _is_mask(args[1], like=args[0])
            and len(args[1].layout.sizes) == len(args[0].layout.sizes)
        ):
            return self._masked(*args)
        if op is aten.index.Tensor and len(args[1]) == 1 and _is_mask(args[1][0], like=args[0]):
            return self._masked(args[0], args[1][0])
        if op is aten.nonzero.default and isinstance(args[0], Ref):  # it sees only which elements are zero
            args = (self._call(aten.ne.Scalar, (args[0], 0), {}),)
        form, refs = self._strided(*bind(op, args, kwargs)) if op is aten.as_strided.default else (None, [])
        if form is None:
            form, refs = self.calls.forms.of(op, args, kwargs)
        operands = [self.heap.read(ref) for ref in refs]
        self.forms[form] = None
        if self.calls.is_old and op is self.node.target and (mode := hidden_mode(self.node, form)):
            raise NoMeaning(mode)
        if not form.transparent and scope().contract is Contract.EXACT:  # an input's alignment is unknown
            operands += [self.calls.place(ref.storage.label) for ref in refs if not ref.storage.starts_at_zero]
        if not form.meaning:
            return self._opaque(form, refs, operands, form.effect)
        if form.in_place:
            try:
                return self._in_place(form, refs, operands)
            except NoMeaning:
                return self._opaque(form, refs, operands, Effect.UNKNOWN)
        self._require(*form.conditions)
        values = leaves(self.calls.transparent(self.node, form, operands))
        picks = iter(range(len(values)))

        def result(x: Any) -> Any:
            pick = next(picks)
            if type(x) is not Layout:
                return x
            viewed = form.viewed[pick]
            ref = Ref(x, values[pick]) if viewed is None else Ref(x, values[pick], refs[viewed], form, pick)
            if viewed is None and form.sees_storage:  # a copy of its operand's whole storage, offset and all
                source = refs[0].storage
                place = self.calls.place((refs[0].layout, source.layout, source.label))
                ref.storage.starts_at_zero, ref.storage.surroundings = (
                    False,
                    (place, source.value, *source.surroundings),
                )
            return ref

        return mapped(form.results, result)

    def _masked(self, x: Ref, mask: Ref) -> Any:
        """`x[mask]` as torch does it: `x` indexed by the positions of the mask's true elements."""
        node, rank = self.node, len(mask.layout.sizes)
        own, _ = self.calls.forms.of(aten.index.Tensor, (x, (mask,)))
        form, _ = self.calls.forms.of(aten.nonzero.default, (truth := self._call(aten.ne.Scalar, (mask, 0), {}),))

        def positions() -> tuple[Layout, Layout]:
            selected = self.calls.described(node, own)
            covers(type(selected) is Layout, "this mask")
            return NOTHING, Layout((selected.sizes[0], rank), (1, selected.sizes[0]), torch.int64, x.layout.device)

        _, found = self.calls.opaque(node, (form, Effect.PURE), [self.heap.read(truth)], positions)
        columns = self._call(aten.unbind.int, (Ref(found.layout, found), 1), {})
        return self._call(aten.index.Tensor, (x, columns), {})

    def _require(self, *conditions: Bool) -> None:
        self.conditions.update(dict.fromkeys(conditions))

    def _as_view(self, op: Any) -> Any:
        """`unsqueeze_` and its like change a tensor object, which is safe only when nothing else holds that object."""
        view = out_of_place(op)
        covers(
            view is not None and view.is_view and changes_only_itself(self.node),
            f"{op} on a tensor that is used elsewhere",
        )
        return view

    def _strided(self, x: Any, sizes: Any, strides: Any, offset: Any) -> tuple[Form | None, list[Ref]]:
        if not isinstance(x, Ref) or (offset is not None and not x.storage.starts_at_zero):
            return None, []
        form, refs = self.calls.forms.of(
            strided, (x.owner(), sizes, strides, x.layout.offset if offset is None else offset)
        )
        return (form, refs) if form.meaning else (None, [])

    def _in_place(self, form: Form, refs: list[Ref], operands: list[Value]) -> Ref:
        target, *sources = refs
        covers(dense_order(target.storage.layout) is not None, "a write to a tensor that may overlap itself")
        apart = [self._apart(target, source, form) for source in sources]
        value = self.calls.transparent(self.node, form, operands)
        self.heap.store(target.storage, self.heap.written(target, value), overlaps=self._may_overlap(target))
        self._require(*form.conditions, *apart)
        return target

    def _may_overlap(self, ref: Ref) -> bool:
        return self.overlap or self._has_unknown_aliases or ref.owner() not in self.arguments

    def _apart(self, target: Ref, source: Ref, form: Form) -> Bool:
        """What it takes for an in-place op to read `source` as it was before the op began."""
        a, b = target.layout, source.layout
        elementwise = form.op is aten.copy_.default or any(tag.name == "pointwise" for tag in form.op.tags)
        if target.storage is source.storage:
            covers(
                (elementwise and a == b) or surely(or_(a.offset + reach(a) < b.offset, b.offset + reach(b) < a.offset)),
                "overlap",
            )
        elif target.storage.label and source.storage.label and (self._may_overlap(target) or self._may_overlap(source)):
            # Torch refuses a partial overlap, but looks for one only between dense tensors.
            covers(elementwise and dense_order(a) is not None and dense_order(b) is not None, "overlap")
            places = [x for layout in (a, b) for x in (*layout.sizes, *layout.strides, layout.offset)]
            return apply(f"{target.storage.label} and {source.storage.label} are apart {len(a.sizes)}", BOOL, *places)
        return True

    def _opaque(self, form: Form, refs: list[Ref], operands: list[Value], effect: Effect) -> Any:
        identity, heap = (form, effect), self.heap
        if effect in (Effect.VIEW, Effect.UNKNOWN):
            self._has_unknown_aliases = True
            for ref in refs:
                heap.share(ref.storage)
            identity += (tuple((ref.storage.label, ref.layout, ref.storage.layout) for ref in refs),)  # type: ignore[assignment]
            operands += [*(x for ref in refs for x in (ref.storage.value, *ref.storage.surroundings)), heap.memory]
        elif effect is Effect.UNINITIALISED:
            self.empties += 1
            identity, operands = (*identity, str(self.empties)), []  # type: ignore[assignment]
        if effect in (Effect.RANDOM, Effect.UNKNOWN):
            operands.append(self.order)
        node = self.node
        call, results = self.calls.opaque(node, identity, operands, lambda: (NOTHING, self.calls.described(node, form)))
        if effect is Effect.ASSERTION:
            self.assertions[call] = node.name
            if form.op is aten._assert_scalar.default and sort_of(form.args[0]) == BOOL:
                self.asserted[call] = form.args[0]
        if effect in (Effect.RANDOM, Effect.UNKNOWN):
            self.order = call
        if form.may_write:
            heap.clobber(call)
        if form.in_place and refs and not isinstance(results, tuple) and form.op.namespace == "aten" and results:
            return refs[0]
        if effect in (Effect.VIEW, Effect.UNKNOWN):
            return mapped(results, lambda x: self._shared(x, ("result", x)) if isinstance(x, Value) else x)
        return mapped(results, lambda x: Ref(x.layout, x) if isinstance(x, Value) else x)


def _is_mask(mask: Any, like: Any) -> bool:
    """Whether it is a boolean tensor with the leading sizes of a contiguous one."""
    if not (isinstance(mask, Ref) and isinstance(like, Ref) and mask.layout.dtype is torch.bool):
        return False
    sizes, x = mask.layout.sizes, like.layout
    fits = bool(sizes) and sizes == x.sizes[: len(sizes)] and mask.layout.device == x.device
    return fits and x.strides == contiguous_strides(x.sizes)
