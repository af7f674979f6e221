"""Storage, views and writes while a whole graph is run symbolically."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fxproof.verify.graphs.claims import Value
from fxproof.verify.graphs.forms import Form, Operand, leaves
from fxproof.verify.ops.table import means
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.tensors.tensor import Tensor, fresh, overwritten

NOTHING = Layout((), (), torch.bool, torch.device("cpu"))


@dataclass(eq=False)
class Storage:
    """Held as the elements of the tensor that owns it. One with a `label` is shared: it may overlap any other such."""

    layout: Layout
    value: Value
    label: Any = None
    starts_at_zero: bool = True
    surroundings: tuple[Value, ...] = ()  # what decides the bytes that the owner does not show
    seen: Value | None = None  # the state of shared memory that `value` takes account of


class Ref(Operand):
    """A tensor at run time: the owner of a storage, or result `pick` of the view `form` of `parent`."""

    __slots__ = ("form", "of", "parent", "pick", "storage", "value")

    def __init__(
        self, layout: Layout, value: Value, parent: Ref | None = None, form: Form | None = None, pick: int = 0
    ) -> None:
        self.layout, self.value, self.parent, self.form, self.pick = layout, value, parent, form, pick
        self.storage: Storage = parent.storage if parent else Storage(layout, value)
        self.of = self.storage.value  # the contents that `value` was read from

    def owner(self) -> Ref:
        ref = self
        while ref.parent:
            ref = ref.parent
        return ref


@means("write through a view")
def _written(base: Tensor, source: Tensor, view: Form, pick: int) -> Tensor:
    window = leaves(view.run([base])[0])[pick]
    return fresh(base, overwritten(base, window, source.element))


# Makes the value of a call from its op, arguments and operands.
Maker = Callable[[Any, Sequence[Any], Sequence[Value]], Value]


class Heap:
    def __init__(self, start: Value, call: Callable[[Form, Sequence[Value]], Any], make: Maker, opaque: Any) -> None:
        self.call, self.make, self.opaque = call, make, opaque
        self.memory = start  # all shared storage, as the history of writes to it
        self._last_write: tuple[Storage, Value] | None = None  # with the state before it
        self._labels = 0
        self.was_written = False

    def share(self, storage: Storage, label: Any = None) -> None:
        if storage.label is None:
            self._labels += label is None
            storage.label, storage.seen = ("escaped", self._labels) if label is None else label, self.memory

    def read(self, ref: Ref) -> Value:
        storage = ref.storage
        if storage.seen is not None and storage.seen is not self.memory:
            storage.value = self.opaque(("reread", storage.label), [storage.value, self.memory], storage.layout)
            storage.seen = self.memory
        stale = []
        link: Ref | None = ref
        while link and link.of is not storage.value:
            stale.append(link)
            link = link.parent
        for link in reversed(stale):
            link.of = link.value = storage.value
            if link.parent and link.form:
                link.value = leaves(self.call(link.form, [link.parent.value]))[link.pick]
        return ref.value

    def written(self, ref: Ref, value: Value) -> Value:
        """The contents of the storage once `value` is written through `ref`. Raises NoMeaning if that is not known."""
        self.read(ref)
        while ref.parent:
            value = self.make("write through a view", (ref.parent, ref, ref.form, ref.pick), [ref.parent.value, value])
            ref = ref.parent
        return value

    def store(self, storage: Storage, value: Value, *, overlaps: bool) -> None:
        """A write touches only the owner's elements, so the next write to the same storage stands for both."""
        storage.value, self.was_written = value, True
        if storage.label is not None and overlaps:
            before = self._last_write[1] if self._last_write and self._last_write[0] is storage else self.memory
            self.memory = storage.seen = self.opaque(("write", storage.label), [before, value], NOTHING)
            self._last_write = (storage, before)

    def clobber(self, cause: Value) -> None:
        self.was_written = True
        self.memory, self._last_write = self.opaque(("clobber",), [self.memory, cause], NOTHING), None
