"""Keeps a run on strange inputs from killing the process, corrupting it or exhausting its memory."""

from __future__ import annotations

import faulthandler
import functools
import math
import os
import pickle
import re
import resource
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

import torch
from torch import Tensor

from fxproof.verify.replay._torch import OpOverload, generator_id, name_of, schema_of, tree_leaves, tree_map
from fxproof.verify.replay._torch_modes import ReplayMode

MAX_ELEMENTS = 2**25 + 2**10  # in one tensor
MAX_PRODUCTS = 2**28  # in one matrix product
MAX_BODIES = 400  # runs of a branch, or of a loop's condition or body, in one call

# Kernels that use the indices they are given without checking them all.
_UNCHECKED = re.compile(
    r"_unsafe_masked_index.*|.*max_pool.*backward|embedding_.*backward|_?embedding_bag.*|nll_loss.*backward"
    r"|multi.*margin_loss.*|_?segment_reduce.*|_?ctc_loss.*|_convert_indices.*"
)
# These check on the CPU. On an accelerator a bad index trips an assertion, which ruins the device's context.
_INDEXING = re.compile(r"(_unsafe_)?index.*|gather|scatter.*|take|put|embedding|nll_loss.*|max_unpool.*")
_UNINITIALISED = re.compile(r"(new_)?empty.*")
_MATRIX_PRODUCT = re.compile(r"(add|badd|addb|b)?mm")


class Fatal(RuntimeError):
    """The op killed the child process that tried it."""


class TooLarge(RuntimeError):
    """The op would pass the limit on memory or time."""


class Endless(TooLarge):
    """On these values, a loop may never end."""


def in_child(call: Callable[[], Any]) -> Any:
    """What `call` returns or raises in a forked copy of this process."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            try:
                outcome: tuple[Any, Any] = call(), None
            except Exception as error:
                outcome = None, RuntimeError(str(error))
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        message = pipe.read()
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status) and (cause := signal.Signals(os.WTERMSIG(status))) not in (
        signal.SIGALRM,
        signal.SIGKILL,
    ):
        raise Fatal(f"the process is killed by {cause.name}")
    if status or not message:
        raise TooLarge("the child process did not finish")
    result, failure = pickle.loads(message)
    if failure:
        raise failure
    return result


@functools.cache
def _overflowing_division(dtype: torch.dtype) -> Fatal | None:
    try:
        operands = (torch.tensor([n], dtype=dtype) for n in (torch.iinfo(dtype).min, -1))
        in_child(lambda: torch.div(next(operands), next(operands), rounding_mode="trunc"))
    except Fatal as death:
        return death
    return None


def _operands(args: Any) -> Iterator[Any]:
    for x in args:
        yield from x if isinstance(x, list | tuple) else (x,)


class Guarded(ReplayMode):
    """Checks each op before it runs, fills uninitialised memory with `filler`, and counts the work done.

    Random ops draw from `own`, if there is one, in place of the process's generator.
    """

    def __init__(self, filler: float = 0, own: torch.Generator | None = None) -> None:
        super().__init__()
        self.filler, self.own = filler, own
        self.ops: set[OpOverload] = set()
        self.work = 0  # in elements, with a fixed charge for each op
        self.intervened = False  # a run without this mode would not be safe
        self.filled = False
        self.bodies = 0
        self.generators: dict[int, tuple[torch.Generator, Tensor]] = {}  # those that a side holds, as it found them

    def __enter__(self) -> Self:
        self.bodies = 0
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        while self.generators:
            generator, state = self.generators.popitem()[1]
            generator.set_state(state)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(func, OpOverload):
            return self.with_bodies(func, args, kwargs)
        self.ops.add(func)
        self.work += 2000
        if (generator := kwargs.get("generator")) is not None:
            self.intervened = True
            self.generators.setdefault(generator_id(generator), (generator, generator.get_state()))
        elif self.own is not None and _draws(func):
            if not any(argument.name == "generator" for argument in schema_of(func).arguments):
                return self.step_into(func, args, kwargs)
            self.intervened, kwargs = True, kwargs | {"generator": self.own}
        if func.is_view:
            return self._within_storage(func(*args, **kwargs))
        result = _handler(func)(self, func, args, kwargs)
        self.work += result.numel() if isinstance(result, Tensor) else 0
        return result

    def run_body(self, body: Callable[..., Any], *args: Any) -> Any:
        self.bodies += 1
        if self.bodies > MAX_BODIES:
            raise Endless(f"a replay stops after {MAX_BODIES} steps of control flow")
        return super().run_body(body, *args)

    def _within_storage(self, view: Any) -> Any:
        if isinstance(view, Tensor) and view.layout == torch.strided and view.numel():
            last = view.storage_offset() + sum((n - 1) * stride for n, stride in zip(view.shape, view.stride()))
            if (last + 1) * view.element_size() > view.untyped_storage().nbytes():
                self.intervened = True
                raise RuntimeError("a view reaches past the end of its storage")
            _refuse_above(MAX_ELEMENTS, view.numel())
        return view

    def plain(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        _refuse_large_result(func, args, kwargs)
        return func(*args, **kwargs)

    def reinterpreting(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        return self._within_storage(func(*args, **kwargs))

    def uninitialised(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        result = self.plain(func, args, kwargs)
        self.filled = True
        whole = torch.empty(0, dtype=result.dtype, device=result.device).set_(result.untyped_storage())
        whole.copy_(torch.tensor(self.filler))
        return result

    def dividing(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        truncates = kwargs.get("rounding_mode") == "trunc" or func.namespace == "prims"
        if truncates and (dtype := torch.result_type(*args[:2])) in (torch.int32, torch.int64):
            x, divisor = (torch.as_tensor(operand).to("cpu", dtype) for operand in args[:2])
            _refuse_large_result(func, args, kwargs)
            if ((x == torch.iinfo(dtype).min) & (divisor == -1)).any() and (death := _overflowing_division(dtype)):
                self.intervened = True
                raise Fatal(f"{death}: it divides the smallest {dtype} by -1")
        return self.plain(func, args, kwargs)

    def multiplying(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        a, b = [x for x in args if isinstance(x, Tensor)][-2:]
        _refuse_above(MAX_PRODUCTS, products := a.numel() * b.size(-1))
        self.work += products // 8
        return self.plain(func, args, kwargs)

    def counting(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """The values, not the sizes, say how large the result is."""
        _refuse_above(MAX_ELEMENTS, args[0].double().abs().sum().item())
        return func(*args, **kwargs)

    def indexing(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        if not all(x.is_cpu for x in _operands(args) if isinstance(x, Tensor)):
            self.intervened = True
            self.plain(func, *_on_cpu((args, kwargs)))
        return self.plain(func, args, kwargs)

    def attending(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        """The fused kernels take it on trust that there is a value for each key."""
        query, key, value = args[:3]
        if key.size(-2) != value.size(-2):
            self.intervened = True
            raise RuntimeError("attention was given unequal numbers of keys and values")
        _refuse_above(MAX_PRODUCTS, products := query.numel() * key.size(-2))
        self.work += products // 4
        return self.plain(func, args, kwargs)

    def convolving(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        x, weight = args[:2]
        _refuse_above(MAX_PRODUCTS * 16, products := x.numel() * weight.numel() // (x.size(1) or 1))
        self.work += products // 32
        return self.plain(func, args, kwargs)

    def unchecked(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        self.intervened = True
        self.work += 1_000_000
        _refuse_large_result(func, args, kwargs)
        device, (cpu_args, cpu_kwargs) = args[0].device, _on_cpu((args, kwargs))
        result = in_child(lambda: func(*cpu_args, **cpu_kwargs))
        return tree_map(lambda x: x.to(device) if isinstance(x, Tensor) else x, result)


@functools.cache
def _draws(func: OpOverload) -> bool:
    """On the CPU, where the fused attention kernel has no dropout."""
    name = name_of(func)
    return (torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name) or "inductor_rand" in name


def _on_cpu(values: Any) -> Any:
    return tree_map(lambda x: x.detach().cpu() if isinstance(x, Tensor) else x, values)


@functools.cache
def _handler(func: OpOverload) -> Callable[[Guarded, OpOverload, Any, Any], Any]:
    name = name_of(func)
    for pattern, handler in (
        (_UNINITIALISED, Guarded.uninitialised),
        (_INDEXING, Guarded.indexing),
        (_MATRIX_PRODUCT, Guarded.multiplying),
        ("_scaled_dot_product_(?!.*backward).*", Guarded.attending),
        ("convolution", Guarded.convolving),
        ("div", Guarded.dividing),
        ("bincount|repeat_interleave", Guarded.counting),
        ("_reinterpret_tensor|as_strided", Guarded.reinterpreting),
    ):
        if re.fullmatch(pattern, name) and func.namespace in ("aten", "prims", "inductor"):
            return handler
    return Guarded.unchecked if _UNCHECKED.fullmatch(name) and not schema_of(func).is_mutable else Guarded.plain


def _refuse_above(limit: int, amount: float) -> None:
    if amount > limit:
        raise TooLarge(f"an op would handle {amount:.3g} elements, and a replay stops at {limit:.3g}")


def _refuse_large_result(func: OpOverload, args: Any, kwargs: Any) -> None:
    operands = list(_operands(args))
    shapes = {x.shape for x in operands if isinstance(x, Tensor)}
    bound: float = math.prod(shape.numel() or 1 for shape in shapes)
    if torch.Tag.pointwise in func.tags:
        if bound > MAX_ELEMENTS:
            _refuse_above(MAX_ELEMENTS, math.prod(map(max, _aligned(shapes))))
        return
    bound *= math.prod(abs(x) + 1 for x in operands if isinstance(x, int | float) and math.isfinite(x))
    if bound > MAX_ELEMENTS:
        sizes = []
        with suppress(Exception):  # the op itself will say what is wrong
            on_meta = tree_map(lambda x: x.to("meta") if isinstance(x, Tensor) else x, (args, kwargs))
            if any(argument.name == "device" and argument.kwarg_only for argument in schema_of(func).arguments):
                on_meta[1]["device"] = "meta"
            sizes = [x.numel() for x in tree_leaves(func(*on_meta[0], **on_meta[1])) if isinstance(x, Tensor)]
        _refuse_above(MAX_ELEMENTS, max(sizes, default=0))


def _aligned(shapes: set[torch.Size]) -> Iterator[tuple[int, ...]]:
    rank = max(map(len, shapes))
    return zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes))
