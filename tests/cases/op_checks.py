"""Compares what a meaning says of one call with what eager torch does."""

import itertools
import math
import warnings
from contextlib import suppress

import torch
from term_values import ANY_NAN, Open, Values, identical

from fxproof.verify.arith.premises import Premises
from fxproof.verify.arith.terms import symbol
from fxproof.verify.elements import values
from fxproof.verify.elements.axioms import READ
from fxproof.verify.graphs.forms import Forms, Operand, leaves, mapped
from fxproof.verify.ops.table import ZeroSign, bind
from fxproof.verify.ops.views import strided
from fxproof.verify.scope import NoMeaning, Scope, fresh_index
from fxproof.verify.tensors.layout import Layout
from fxproof.verify.tensors.tensor import Tensor, overwritten
from fxproof.verify.verdict import Contract

_MOST_ELEMENTS = 20
_TOLERANCE = {torch.float64: 1e-6, torch.float32: 1e-4, torch.float16: 0.02, torch.bfloat16: 0.1}


class Abstraction:
    """Turns numbers into symbols. The meaning never learns their values, so what it says must hold at these."""

    def __init__(self, draw, least):
        self.draw, self.least = draw, least  # None keeps every number
        self.point, self.conditions, self._shared = {}, [], {}

    def _symbol(self, n, least):
        x = symbol(f"s{len(self.point)}")
        self.point[x.name] = n
        self.conditions += [x >= least, x < 2**63]
        return x

    def size(self, n):
        if self.least is None or n < self.least or self.draw.chance(0.1):
            return n
        if n not in self._shared or self.draw.chance(0.1):
            self._shared[n] = self._symbol(n, self.least)
        return self._shared[n]

    def number(self, n):
        if type(n) is not int or self.least is None or self.draw.chance(0.4):
            return n
        return self._symbol(n, -(2**63)) if self.draw.chance(0.2) else self.size(n) if n >= 0 else -self.size(-n)

    def layout(self, x):
        sizes, strides = [self.size(n) for n in x.shape], list(x.stride())
        step, written = 1, 1
        for d in sorted(range(x.dim()), key=lambda d: (x.stride(d), x.size(d) != 1, -d)):
            if x.stride(d) and x.stride(d) % step == 0 and x.size(d):
                strides[d] = x.stride(d) // step * written
                step, written = x.stride(d) * x.size(d), strides[d] * sizes[d]
        return Layout(tuple(sizes), tuple(strides), x.dtype, x.device)

    def arguments(self, op, args):
        kinds = [str(a.real_type) for a in op._schema.arguments] if hasattr(op, "_schema") else ["SymInt"] * len(args)

        def leaf(x, kind):
            if not isinstance(x, torch.Tensor):
                return self.number(x) if any(name in kind for name in ("SymInt", "number", "Tensor")) else x
            return Operand(self.layout(x))

        return tuple(mapped(x, lambda y, kind=kind: leaf(y, kind)) for x, kind in zip(args, kinds))


def copied(x):
    if not isinstance(x, torch.Tensor):
        return x
    return x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())


def tensors_in(x):
    return [y for y in leaves(x) if isinstance(y, torch.Tensor)]


def shares(a, b):
    return a.untyped_storage()._cdata == b.untyped_storage()._cdata


def run(op, args):
    if op is strided:
        return args[0].as_strided(*args[1:3], args[0].storage_offset() + args[3])
    if not hasattr(op, "_schema"):
        return op(*args)
    pairs = list(zip(op._schema.arguments, args))
    with warnings.catch_warnings(action="ignore"):
        return op(*(x for a, x in pairs if not a.kwarg_only), **{a.name: x for a, x in pairs if a.kwarg_only})


def described(x):
    return f"T({x.dtype}, {[*x.shape]}, {x.stride()}, {x.flatten()[:6].tolist()})" if isinstance(x, torch.Tensor) else x


def _symbolic(k, layout):
    return Tensor(layout, lambda index: values.unknown(f"{READ}{k}", layout.dtype, *index))


def _holds(evaluate, needs, *, only_enforced):
    """True, False, or None when the meaning leaves it open."""
    results = []

    def attempt(condition, bound={}):  # noqa: B006
        try:
            results.append(evaluate(condition, bound))
        except Open:
            results.append(None)

    for condition in needs.conditions:
        attempt(condition)
    for need in needs.everywhere:
        if all(results) and (need.enforced or not only_enforced):
            index = fresh_index(need.sizes)
            condition = need.holds(index)
            for place in itertools.product(*(range(evaluate(n)) for n in need.sizes)):
                attempt(condition, _bound(index, place))
    return False if False in results else None if None in results else True


def _reshapes(op):
    return any(name in str(op) for name in ("view", "reshape", "flatten", "stack"))


def _bound(index, place):
    return {i: k for i, k in zip(index, place) if not isinstance(i, int)}


class Check:
    """One call under one scope. `compared` says whether the meaning covered it and torch ran it."""

    def __init__(self, op, args, kwargs, draw, *, least=None, contract=Contract.VALUE, nan_bits=False):
        self.op, self.args, self.draw, self.compared = op, bind(op, args, kwargs), draw, False
        self.sizes_may_be_one = least == 0
        abstraction = Abstraction(draw, least)
        abstract = abstraction.arguments(op, self.args)
        self.evaluate = Values(abstraction.point, tensors_in(self.args))
        self.scope = Scope(Premises(abstraction.conditions), contract, nan_bits=nan_bits)
        with self.scope.entered(), warnings.catch_warnings(action="ignore"):
            self.form, _ = Forms().of(op, abstract)
            try:
                if self.form.meaning:
                    self._check()
            except Exception as error:
                error.add_note(f"{op}{mapped(self.args, described)}")
                error.add_note(
                    f"{contract} {nan_bits=} {self.form.args if least is not None else ''} {abstraction.point}"
                )
                raise

    def _check(self):
        operands = [_symbolic(k, layout) for k, layout in enumerate(self.form.layouts)]
        if self.form.meaning.factory:
            self.evaluate.tensors = ()
        results, self.needs = self.form.run(operands)
        sufficient = _holds(self.evaluate, self.needs, only_enforced=False)
        if sufficient is None and self.needs.everywhere:  # the smallest integer divided by -1 kills the process
            return
        args = mapped(self.args, copied)
        try:
            actual = run(self.op, args)
        except Exception as error:
            assert not sufficient, f"torch raises, though the meaning's requirements hold: {error!r:.200}"
            return
        assert _holds(self.evaluate, self.needs, only_enforced=True) is not False, "torch runs without a requirement"
        if sufficient is False:
            return
        inputs, outputs = tensors_in(args), leaves(actual)
        for k, (x, was) in enumerate(zip(inputs, tensors_in(self.args))):
            assert k in self.form.written or same_bits(x, was), "an operand was written to"
        assert len(leaves(results)) == len(outputs), "the number of results"
        for result, output, viewed in zip(leaves(results), outputs, self.form.viewed):
            if not isinstance(result, Tensor):
                with suppress(Open):
                    value = self.evaluate(result)
                    assert (type(value), value) == (type(output), output), "a number"
                continue
            self._layout(result, output)
            self._storage(result, output, viewed, inputs, tensors_in(outputs))
            self._elements(result.element, result.sizes, output)
            if viewed is not None and not self.form.in_place:
                self._write_through(result, output, operands[viewed], inputs[viewed])
        if not self.form.in_place:
            self._zero_signs(tensors_in(run(self.op, mapped(self.args, copied))))
        self.compared = True

    def _layout(self, result, output):
        assert (result.dtype, result.device) == (output.dtype, output.device), "dtype"
        assert [*map(self.evaluate, result.sizes)] == [*output.shape], "sizes"
        with suppress(Open):
            strides = tuple(map(self.evaluate, result.strides))
            if self.sizes_may_be_one and _reshapes(self.op):  # there the strides of size-1 dims are not modelled
                strides = tuple(theirs if n == 1 else s for s, theirs, n in zip(strides, output.stride(), output.shape))
            assert not output.numel() or strides == output.stride(), f"strides {strides}, not {output.stride()}"

    def _storage(self, result, output, viewed, inputs, outputs):
        if viewed is None:
            assert not any(shares(output, x) for x in (*inputs, *outputs) if x is not output), "shared storage"
            assert not any(output is x for x in inputs), "an operand is returned"
        else:
            assert shares(output, inputs[viewed]), "not a view"
        owner = 0 if viewed is None and self.form.sees_storage else viewed
        start = 0 if owner is None else inputs[owner].storage_offset()
        assert not output.numel() or output.storage_offset() == start + self.evaluate(result.offset), "offset"

    def _elements(self, element, sizes, output):
        index, count = fresh_index(sizes), output.numel()
        try:
            term = element(index)
        except NoMeaning:
            return
        chosen = range(count) if count <= _MOST_ELEMENTS else (0, count - 1, *self.draw.sample(range(count), 10))
        for position in chosen:
            place = [position // math.prod(output.shape[d + 1 :]) % n for d, n in enumerate(output.shape)]
            self.evaluate.used_kernel = self.evaluate.picked_zero = False
            with suppress(Open):
                ours, theirs = self.evaluate(term, _bound(index, place)), output[tuple(place)].item()
                assert self._agree(ours, theirs, output.dtype), (
                    f"element {place} is {theirs}, not {ours}: {term!r:.400}"
                )

    def _agree(self, ours, theirs, dtype):
        loose = _TOLERANCE.get(dtype)
        if self.scope.contract is Contract.FAST and any(x.dtype in _TOLERANCE for x in self.form.layouts) | bool(loose):
            loose = max(_TOLERANCE.get(x.dtype, 1e-4) for x in (*self.form.layouts, torch.empty(0, dtype=dtype)))
            is_finite = math.isfinite(ours) and math.isfinite(theirs)
            return not is_finite or math.isclose(ours, theirs, rel_tol=loose, abs_tol=loose * 8)
        if not loose:
            return type(ours) is type(theirs) and ours == theirs
        if ours != ours and self.scope.nan_bits and ours is not ANY_NAN:
            return theirs != theirs and math.copysign(1, ours) == math.copysign(1, theirs)
        if self.needs.rounds_by_layout and self.evaluate.used_kernel:
            return identical(ours, theirs) or math.isclose(ours, theirs, rel_tol=loose, abs_tol=loose * 8)
        return identical(ours, theirs) or (self.needs.rounds_by_layout and self.evaluate.picked_zero and ours == theirs)

    def _write_through(self, window, output, base, operand):
        if 0 in operand.stride() or operand.dtype is not output.dtype:
            return
        with suppress(NoMeaning):
            source = _symbolic(len(self.evaluate.tensors), window.layout)
            element, before = overwritten(base, window, source.element), operand.clone()
            self.evaluate.tensors = [*self.evaluate.tensors, self.draw.tensor(output.shape, output.dtype)]
            output.copy_(self.evaluate.tensors[-1])
            self._elements(element, base.sizes, operand)
            operand.copy_(before)

    def _zero_signs(self, outputs):
        claim = self.form.meaning.zero_sign
        args = mapped(self.args, copied)
        chosen = {ZeroSign.SEEN: (), ZeroSign.KEPT_IN_FIRST: args[:1]}.get(claim, args)
        if not (flipped := [x for x in tensors_in(chosen) if x.is_floating_point()]):
            return
        for x in flipped:
            storage = x.new_empty(0).set_(x.untyped_storage())
            storage.copy_(torch.where((storage == 0) & (torch.rand(storage.shape) < 0.7), -storage, storage))
        for a, b in zip(outputs, tensors_in(run(self.op, args))):
            assert same_bits(a, b) if claim is ZeroSign.LOST else ((a == b) | (a != a) & (b != b)).all(), f"not {claim}"


def same_bits(a, b):
    """Any NaN counts as one value."""
    return a.shape == b.shape and bool((((a == b) & (a.signbit() == b.signbit())) | ((a != a) & (b != b))).all())
