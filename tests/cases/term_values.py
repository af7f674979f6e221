"""What element terms stand for, worked out with Python's and torch's own arithmetic."""

import itertools
import math
import operator
import struct

import torch
import torch.nn.functional as F

from fxproof.verify.arith.terms import BUILDERS, Term
from fxproof.verify.elements import folds
from fxproof.verify.elements.axioms import READ

aten = torch.ops.aten


class Open(Exception):
    """The term leaves the value open."""


class AnyNaN(float):
    """A NaN whose sign is not promised."""


ANY_NAN = AnyNaN("nan")


def dtype_of(sort):
    return {"Real": torch.float64, "Int": torch.int64, "Bool": torch.bool}.get(sort) or getattr(torch, sort)


def nearest(value, sort):
    return ANY_NAN if value != value else torch.tensor(value, dtype=torch.float64).to(dtype_of(sort)).item()


def identical(a, b):
    if isinstance(a, float):
        return (a != a and b != b) or struct.pack("d", a) == struct.pack("d", b)
    return a == b


def _integral(compute):
    return lambda x: math.copysign(compute(x), x) if math.isfinite(x) else x


_FLOAT = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "convert": lambda x: x}
_FLOAT |= {name: _integral(getattr(math, name)) for name in ("floor", "ceil", "trunc")} | {"round": _integral(round)}
_FLOAT["div"] = lambda a, b: (torch.tensor(a, dtype=torch.float64) / torch.tensor(b, dtype=torch.float64)).item()
_FLOAT["inverse"] = lambda x: _FLOAT["div"](1.0, x)
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_SAME_WIDTH = {"float16": torch.int16, "bfloat16": torch.int16, "float32": torch.int32, "float64": torch.int64}


def _layer_norm(row, eps, at, *affine, has):
    given = dict(zip(has, affine))
    weight, bias = (torch.full_like(row, given[name]) if name in given else None for name in "wb")
    return F.layer_norm(row, row.shape, weight, bias, eps)[at]


def _layer_norm_gradient(g, x, w, at, mean, rstd):
    stats = [torch.tensor([value], dtype=x.dtype) for value in (mean, rstd)]
    return aten.native_layer_norm_backward(g[None], x[None], x.shape, *stats, w, None, [True, False, False])[0][0, at]


def _dot(a, b, alpha=1, beta=0, bias=0):
    return (alpha * (a.double() * b.double()).sum() + beta * bias).to(a.dtype)


# The folds about which the verifier knows only that equal rows give equal results.
_KERNELS = {
    "rounded sum": torch.sum,
    "mean": torch.mean,
    "product": lambda row: row.prod(dtype=row.dtype),
    "dot": _dot,
    "convolution": lambda inside, x, weight, bias=0: _dot(x, weight, 1, 1, bias),
    "position of pool": lambda row: aten.max_pool2d_with_indices(row[None, None], [1, len(row)])[1],
    "running sum": lambda row, at: row.cumsum(0)[at],
    "cumprod": lambda row, at: row.cumprod(0, dtype=row.dtype)[at],
    "logcumsumexp": lambda row, at: row.logcumsumexp(0)[at],
    "softmax": lambda row, at: row.softmax(0)[at],
    "log softmax": lambda row, at: row.log_softmax(0)[at],
    "safe softmax": lambda row, at: aten._safe_softmax(row, 0)[at],
    "softmax gradient": lambda g, y, at: aten._softmax_backward_data(g, y, 0, y.dtype)[at],
    "log softmax gradient": lambda g, y, at: aten._log_softmax_backward_data(g, y, 0, y.dtype)[at],
    "logsumexp": lambda row: row.logsumexp(0),
    "variance": lambda row, correction: row.var(correction=correction),
    "deviation": lambda row, correction: row.std(correction=correction),
    "mean beside a variance": lambda row: torch.var_mean(row, correction=0)[1],
    "norm": lambda row, order: torch.linalg.vector_norm(row, order),
    "layer norm mean": lambda row: aten.native_layer_norm(row, row.shape, None, None, 1e-5)[1],
    "layer norm rstd": lambda row, eps: aten.native_layer_norm(row, row.shape, None, None, eps)[2],
    "layer norm gradient": _layer_norm_gradient,
    "layer norm weight gradient": lambda g, x, mean, rstd: (g.double() * (x.double() - mean) * rstd).sum(),
    "layer norm bias gradient": torch.sum,
    "accumulation": lambda hit, row, start: torch.cat([row.new_full([1], start), row[hit]]).cumsum(0)[-1],
    "position of max": torch.argmax,
    "position of min": torch.argmin,
    "position of cummax": lambda row, at: row.cummax(0).indices[at],
    "position of cummin": lambda row, at: row.cummin(0).indices[at],
    "position of sorted": lambda row, at, descending, stable, _: row.sort(descending=descending, stable=stable).indices[
        at
    ],
    "position of top": lambda row, at, k, largest, ordered: row.topk(k, 0, largest, ordered).indices[at],
}
for _kind in ("variance", "deviation"):
    _KERNELS[f"{_kind} beside a mean"] = _KERNELS[_kind]
for _has in ("", "w", "b", "wb"):
    _KERNELS[f"layer norm with [{_has}]"] = lambda *args, has=_has: _layer_norm(*args, has=has)


class Values:
    """Values of terms where the symbols are `point` and `read k` is `tensors[k]`."""

    def __init__(self, point, tensors=()):
        self.point, self.tensors = point, tensors
        self.used_kernel = self.picked_zero = False

    def __call__(self, x, bound={}):  # noqa: B006
        return self._value(x, dict(bound))

    def _value(self, x, known):
        if not isinstance(x, Term):
            return x
        if x not in known:
            known[x] = self._compute(x, known)
        return known[x]

    def _compute(self, x, known):
        if x.op == "symbol":
            return self.point[x.name]
        if x.op == "ite":
            return self._value(x.args[1 if self._value(x.args[0], known) else 2], known)
        if x.op in ("and", "or"):
            return self._connective(x, known)
        if fold := folds.parse(x):
            return self._fold(fold, known)
        args = [self._value(y, known) for y in x.args]
        if x.op == "eq":
            return identical(*args) if x.args[0].__class__ is Term and x.args[0].sort != "Real" else args[0] == args[1]
        if x.op in ("floordiv", "mod") and not args[1]:
            raise Open
        return self._applied(x, args) if x.op == "apply" else BUILDERS[x.op](*args)

    def _connective(self, x, known):
        decisive, is_open = x.op == "or", False
        for y in x.args:
            try:
                if self._value(y, known) is decisive:
                    return decisive
            except Open:
                is_open = True
        if is_open:
            raise Open
        return not decisive

    def _applied(self, x, args):
        name, _, integer = x.name.rpartition(":") if ":" in x.name else (x.name, "", "")
        if name.startswith(READ):
            tensor = self.tensors[int(name.removeprefix(READ))]
            if not all(0 <= i < n for i, n in zip(args, tensor.shape, strict=True)):
                raise IndexError(f"{x} reads {args} of {tuple(tensor.shape)}")
            return tensor[tuple(args)].item()
        if name.startswith("="):
            return float.fromhex(name[1:])
        if name.startswith(("aten.", "prims.")):
            return self._pointwise(name, x, args, dtype_of(integer or x.sort))
        if integer:
            return self._integer(name, getattr(torch, integer), x, args)
        if name in _FLOAT:
            return nearest(_FLOAT[name](*args), x.sort)
        if name in ("neg", "abs"):
            return ANY_NAN if args[0] is ANY_NAN else getattr(operator, name)(args[0])
        if name in ("less", "equal"):
            return args[0] < args[1] if name == "less" else args[0] == args[1]
        if name.startswith("NaN as"):
            return args[0] if args[0] == args[0] else ANY_NAN
        if name == "from_int":
            return torch.tensor(args[0]).to(dtype_of(x.sort)).item()
        if name == "from bits":
            return torch.tensor(args[0], dtype=_SAME_WIDTH[x.sort]).view(dtype_of(x.sort)).item()
        if name == "sign_bit" and args[0] is not ANY_NAN:
            return math.copysign(1, args[0]) < 0
        if name == "product" or name == "together":
            return tuple(args)
        if name.endswith("picks the first"):
            self.picked_zero = True
            return True
        if name == "sign_bit" or any(
            word in name for word in ("stride", "viewable", "survives", "python", "of floats", "arange")
        ):
            raise Open
        raise NotImplementedError(f"the tests have no value for {name}")

    def _pointwise(self, name, x, args, dtype):
        self.used_kernel = True
        op, _, template = name.partition(" ")
        tensors = (torch.tensor([a], dtype=dtype) for a in args)
        written = eval(template, {"Ellipsis": ..., "inf": math.inf, "nan": math.nan})
        overload = operator.attrgetter(op)(torch.ops)
        named = {a.name: next(tensors) if y is ... else y for a, y in zip(overload._schema.arguments, written)}
        result = overload(**named).item()
        return ANY_NAN if result != result else result

    @staticmethod
    def _integer(name, dtype, x, args):
        info = torch.iinfo(dtype)
        if name == "wrap":
            return (args[0] - info.min) % 2**info.bits + info.min
        if name in _BITWISE:
            return _BITWISE[name](*args)
        if name.startswith("shift"):
            return getattr(torch, f"bitwise_{name[6:]}_shift")(*(torch.tensor(a, dtype=dtype) for a in args)).item()
        if name == "bits" and args[0] == args[0]:
            return torch.tensor(args[0], dtype=dtype_of(x.args[0].sort)).view(dtype).item()
        if name == "truncate" and math.isfinite(args[0]) and info.min <= int(args[0]) <= info.max:
            return int(args[0])
        raise Open

    def _fold(self, fold, known):
        outer = {x: value for x, value in known.items() if x.op == "symbol"}
        places = itertools.product(*(range(self._value(n, known)) for n in fold.extents))
        row = [self._value(fold.body, outer | dict(zip(fold.variables, place))) for place in places]
        if fold.kind == folds.EXACT_SUM:
            return sum(row, 0 if fold.sort == "Int" else 0.0)
        if fold.kind == folds.EXACT_PRODUCT:
            return math.prod(row, start=1 if fold.sort == "Int" else 1.0)
        if fold.kind == folds.ANY:
            return any(row)
        if fold.kind in (folds.MAX, folds.MIN):
            if not row:
                raise Open
            self.picked_zero |= len({math.copysign(1, y) for y in row if y == 0}) > 1
            return ANY_NAN if any(y != y for y in row) else {folds.MAX: max, folds.MIN: min}[fold.kind](row)
        self.used_kernel = True
        is_joint = isinstance(fold.body, Term) and fold.body.name in ("product", "together")
        parts = fold.body.args if is_joint else [fold.body]
        sorts = [y.sort if isinstance(y, Term) else "Bool" if isinstance(y, bool) else "Int" for y in parts]
        columns = [
            torch.tensor([y[k] if is_joint else y for y in row], dtype=dtype_of(sort)) for k, sort in enumerate(sorts)
        ]
        result = _KERNELS[fold.kind](*columns, *(self._value(y, known) for y in fold.extras)).item()
        return nearest(result, fold.sort) if isinstance(result, float) else result
