"""For each op with a meaning, a function from a `Draw` to arguments: mostly ones that it takes, and some near misses."""

import itertools
import math
import operator

import torch
from op_draws import DTYPES, FLOATS, INTEGERS
from op_sampling import pointwise, samples

_NUMERIC = (*FLOATS, *INTEGERS)

samples("""
    rsub floor_divide __lshift__ __rshift__ __and__ __or__ __xor__ masked_fill copysign gelu gelu_backward mish hardswish
    hardsigmoid leaky_relu leaky_relu_backward hardtanh hardtanh_backward
    elu elu_backward softplus softplus_backward mish_backward threshold threshold_backward fill prims.fma isinf heaviside
    true_divide
    where
""")(pointwise)

# Views
samples("alias detach lift_fresh sym_numel zero")(lambda d, op: (d.tensor(),))
samples("contiguous")(lambda d, op: (d.tensor(), dict(memory_format=d.memory_format()) if d.chance(0.1) else {}))
samples("to")(lambda d, op: (x := d.tensor(), d.choice((x.dtype, d.dtype())), d.flag(), d.flag(), d.memory_format()))
samples("type_as")(lambda d, op: (d.tensor(), d.tensor()))
samples("dropout")(lambda d, op: (d.tensor(), d.choice((0.0, 0.5, 1.0, 2.0)), d.flag()))
samples("narrow")(lambda d, op: (x := d.of_rank(1), d.dim(x.dim()), d.randint(-3, 3), d.randint(-1, 3)))
samples("view_as")(lambda d, op: ((args := _reshaping(d, op))[0], torch.empty([abs(n) for n in args[1]])))
samples("expand_as")(lambda d, op: (d.tensor(d.broadcastable(shape := d.shape())), torch.empty(shape)))
samples("unflatten")(
    lambda d, op: (x := d.of_rank(1), d.dim(x.dim()), d.choices((-1, -1, 1, 1, 2, 2, 3), k=d.randint(1, 3)))
)
samples("trace")(lambda d, op: (d.of_rank(2, 2),))
samples("diag_embed")(lambda d, op: (x := d.of_rank(1, 3), d.randint(-2, 2), d.dim(x.dim() + 1), d.dim(x.dim() + 1)))
samples("pixel_unshuffle")(lambda d, op: (d.tensor([*d.shape(1, 2), *d.choices((2, 4, 6), k=2)]), d.randint(0, 3)))
samples("round.decimals")(lambda d, op: (d.tensor(), dict(decimals=d.choice((0, 0, 1)))))
samples("take")(lambda d, op: (x := d.tensor(), d.positions(d.shape(), x.numel(), wraps=True)))
samples("pixel_shuffle")(
    lambda d, op: (d.tensor([*d.shape(0, 1), d.choice((4, 8, 9)), d.size(), d.size()]), d.randint(0, 3))
)
samples("rot90")(lambda d, op: (x := d.of_rank(2), d.randint(-4, 4), [d.dim(x.dim()), d.dim(x.dim())]))
samples("t")(lambda d, op: (d.of_rank(0, 3),))
samples("transpose flatten")(lambda d, op: (x := d.tensor(), d.dim(x.dim()), d.dim(x.dim())))
samples("unsqueeze")(lambda d, op: (x := d.tensor(), d.dim(x.dim() + 1)))
samples("squeeze unbind sym_size sym_stride")(lambda d, op: (x := d.tensor(), d.dim(x.dim())))
samples("squeeze.dims prims.squeeze flip rev")(lambda d, op: (x := d.tensor(), d.dims(x.dim())))
samples("view.dtype view_copy.dtype")(lambda d, op: (x := d.tensor(), _as_wide(d, x)))


def _as_wide(d, x):
    return d.dtype([dtype for dtype in DTYPES if dtype.itemsize == x.itemsize])


def _size(x, dim):
    return x.shape[dim % x.dim()] if x.dim() else 1


def _with(shape, dim, size):
    return [size if d == dim % len(shape) else n for d, n in enumerate(shape)]


@samples("permute prims.transpose")
def _(d, op):
    x = d.tensor()
    return x, d.dims(x.dim()) if d.chance(0.1) else [
        k - x.dim() * d.chance(0.2) for k in d.sample(range(x.dim()), x.dim())
    ]


@samples("view _unsafe_view reshape")
def _reshaping(d, op):
    x, shape = d.tensor(), []
    for n in x.shape:
        kind = d.random()
        shape += [shape.pop() * n] if shape and kind < 0.35 else [2, n // 2] if n % 2 == 0 and kind < 0.6 else [n]
        shape = [n for n in shape if n != 1 or d.chance(0.7)] + [1] * d.chance(0.15)
    shape = d.near(shape[::-1] if d.chance(0.15) else shape)
    return x, _with(shape, d.dim(len(shape)), -1) if shape and d.chance(0.3) else shape


@samples("expand")
def _(d, op):
    x = d.tensor()
    return x, d.near(
        d.shape(0, 2)[:: d.choice((1, 9))] + [d.choice((n, -1, d.size() if n == 1 else n)) for n in x.shape]
    )


@samples("broadcast_in_dim")
def _(d, op):
    shape = d.shape()
    dims = sorted(d.sample(range(len(shape)), d.randint(0, len(shape))))
    return d.tensor(d.near([d.choice((1, shape[k], shape[k])) for k in dims])), shape, dims


def _slice(d, x):
    dim = d.dim(x.dim())
    return dim, *(d.maybe(d.bound(_size(x, dim)), 0.7) for _ in "ab"), d.choice((1, 1, 1, 1, 2, 3, 3, 0))


def _select(d, x):
    return (dim := d.dim(x.dim())), d.randint(
        -_size(x, dim) - d.chance(0.1), _size(x, dim) - d.chance(0.9) * bool(x.numel())
    )


def _diagonal(d, x):
    return d.randint(-3, 3), d.dim(x.dim()), d.dim(x.dim())


def _window(d, x):
    rank = d.randint(0, 3)
    return [d.randint(0, 3) for _ in range(rank)], [d.randint(0, 4) for _ in range(rank)], d.randint(0, 3)


def _windows(name, place):
    def shape_of(x, where):
        try:
            return getattr(torch.ops.aten, name)(x, *where).shape
        except (RuntimeError, IndexError, ValueError):
            return x.shape

    @samples(f"{name}_scatter")
    def _(d, op):
        x = d.of_rank(1)
        where = place(d, x)
        return x, d.like(x, shape_of(x, where)), *where[: 2 if name == "as_strided" and d.chance(0.9) else None]

    @samples(f"{name}_backward")
    def _(d, op):
        x = d.of_rank(1)
        where = [0 if n is None else n for n in place(d, x)]
        return d.like(x, shape_of(x, where)), list(x.shape), *where

    samples(name)(lambda d, op: (x := d.of_rank(1), *place(d, x)))


for _name, _place in dict(slice=_slice, select=_select, diagonal=_diagonal, as_strided=_window).items():
    _windows(_name, _place)
samples("split unsafe_split")(lambda d, op: (x := d.of_rank(1), d.randint(0, 6), d.dim(x.dim())))
samples("unfold")(lambda d, op: (x := d.of_rank(1), d.dim(x.dim()), d.randint(0, 3), d.randint(0, 3)))


@samples("split_with_sizes unsafe_split_with_sizes")
def _(d, op):
    x = d.of_rank(1)
    dim = d.dim(x.dim())
    cuts = [0, *sorted(d.randint(0, _size(x, dim)) for _ in range(d.randint(0, 3))), _size(x, dim)]
    return x, d.near([b - a for a, b in itertools.pairwise(cuts)]), dim


# Copies and factories
def _options(d):
    return dict(dtype=d.maybe(d.dtype(), 0.7), device=d.maybe(torch.device("cpu")), memory_format=d.memory_format())


samples("clone _to_copy lift_fresh_copy zeros_like ones_like")(lambda d, op: (d.tensor(), _options(d)))
samples("convert_element_type")(lambda d, op: (d.tensor(), d.dtype()))
samples("copy")(lambda d, op: (x := d.tensor(), d.tensor(d.broadcastable(x.shape))))
samples("tril triu")(lambda d, op: (d.of_rank(2), d.randint(-4, 4)))
samples("repeat")(lambda d, op: (x := d.of_rank(0, 3), d.near([d.randint(0, 3) for _ in range(x.dim() + d.flag())])))
samples("zeros ones")(lambda d, op: (d.shape(), _options(d)))
samples("full")(lambda d, op: (d.shape(), d.scalar(), _options(d)))
samples("scalar_tensor")(lambda d, op: (d.scalar(), _options(d)))
samples("full_like")(lambda d, op: (d.tensor(), d.scalar(), _options(d)))
samples("new_zeros new_ones")(lambda d, op: (d.tensor(), d.shape(), _options(d)))
samples("new_full")(lambda d, op: (d.tensor(), d.shape(), d.scalar(), _options(d)))
samples("eye")(lambda d, op: (d.size(), d.size(), _options(d)))


@samples("arange iota")
def _(d, op):
    start, step = d.choice((0, 0, 1, -5, 250, 2040, 0.5)), d.choice((1, 1, 2, 3, -1, -2, 0, 0.25, 0.1))
    count = d.choice((0, 1, 3, 5, 40, 300, -1))
    if op._opname == "iota":
        where = dict(dtype=d.dtype(INTEGERS), device=torch.device("cpu"), requires_grad=False)
        return count, dict(start=int(start), step=int(step), **where)
    return (dict(start=start, end=start + count * step + d.flag(), step=step, **_options(d)),)


@samples("cat stack")
def _(d, op):
    x = d.of_rank(op._opname == "cat")
    dim = d.dim(x.dim() + (op._opname == "stack"))
    shapes = [_with(x.shape, dim, d.size()) if op._opname == "cat" else x.shape for _ in range(d.randint(0, 3))]
    pieces = [x, *(d.like(x, [0] if d.chance(0.1) else shape) for shape in shapes)]
    if x.dim() == 4 and d.flag():
        pieces = [y.clone(memory_format=torch.channels_last) if y.dim() == 4 else y for y in pieces]
    return d.sample(pieces, len(pieces)), dim


@samples("roll")
def _(d, op):
    x = d.tensor()
    dims = d.dims(x.dim())
    return x, [d.randint(-7, 7) for _ in range(max(len(dims), 1) + d.chance(0.03))], dims


@samples("constant_pad_nd")
def _(d, op):
    x = d.tensor()
    widths = d.choice(((0, 0, 1, 2), (0, 0, 1, 2, -1, -2), (0, 0, -1)))
    return x, d.choices(widths, k=2 * d.randint(0, x.dim()) + d.chance(0.02)), d.choice((0, d.scalar()))


@samples("reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d")
def _(d, op):
    count = int(op._opname[-2])
    return d.of_rank(count + 1, count + 2), d.choices((0, 0, 1, 1, 1, 2, -1), k=2 * count)


# Indexing
@samples("embedding")
def _(d, op):
    return (
        (weight := d.of_rank(2, 2)),
        d.positions(d.shape(0, 3), _size(weight, 0)),
        d.randint(-1, 2),
        d.flag(),
        d.flag(),
    )


@samples("embedding_dense_backward")
def _(d, op):
    d.tame, rows, shape = True, d.size(), d.shape(0, 2)
    gradient = d.tensor(d.near([*shape, d.size()]), d.dtype(FLOATS))
    return gradient, d.tensor(shape, torch.int64, range(max(rows, 1))), rows, d.randint(-1, 2), d.chance(0.1)


@samples("index_select index_add index_copy index_fill")
def _(d, op):
    d.tame, x, count = True, d.of_rank(1), d.size()
    dim = d.dim(x.dim())
    index = d.positions(d.near([count]), _size(x, dim), wraps="fill" in op._opname)
    shape = [] if "fill" in op._opname else _with(x.shape, dim, count)
    source = d.scalar() if "Scalar" in op._overloadname else d.like(x, shape)
    return x, dim, index, source, dict(alpha=d.choice((1, 1, 1, 2)))


@samples("gather scatter scatter_add scatter_reduce")
def _(d, op):
    d.tame, x = True, d.of_rank(1)
    dim = d.dim(x.dim())
    index = d.positions(d.near(_with([d.randint(min(n, 1), n) for n in x.shape], dim, d.size())), _size(x, dim))
    if op._opname == "gather":
        return x, dim, index
    source = d.scalar() if op._overloadname == "value" else d.like(x, [n + d.flag() for n in index.shape])
    return x, dim, index, source, d.choice(("sum", "amax", "amin", "prod")), dict(include_self=d.flag())


@samples("index _unsafe_index index_put _unsafe_index_put")
def _(d, op):
    d.tame, x, picked = True, d.of_rank(1), d.shape(0, d.choice((1, 2)))
    sizes = x.shape[: d.randint(1, 4)]
    indices = [d.maybe(d.positions(d.broadcastable(picked), n, wraps=True), 0.7) for n in sizes]
    if d.chance(0.15):
        indices = [d.tensor(d.near(sizes), torch.bool)]
    try:
        shape = torch.ops.aten.index(x, indices).shape
    except (RuntimeError, IndexError):
        shape = picked
    return x, indices, d.tensor(d.broadcastable(shape), d.alike(x)), d.flag()


# Rows
def _rows(d, dtypes=DTYPES, least=0):
    d.tame = True
    return d.of_rank(least, dtypes=dtypes)


@samples(
    "sum nansum mean prod aminmax count_nonzero any all amax amin argmax argmin max min var var_mean std std_mean logsumexp linalg_vector_norm"
)
def _(d, op):
    x = _rows(d, FLOATS if op._opname[:3] in ("mea", "var", "std", "log", "lin") else DTYPES)
    kind = next((str(a.type) for a in op._schema.arguments if a.name == "dim"), "")
    dim = d.dims(x.dim()) if "List" in kind else d.dim(x.dim())
    named = dict(dim=d.maybe(dim, 0.9) if "Optional" in kind else dim, keepdim=d.flag(), dtype=d.maybe(d.dtype(), 0.3))
    order = d.choice((2, 2, 1, 0, 3, math.inf, -math.inf, -1, 0.5))
    return x, named | dict(correction=d.choice((None, 0, 1, 2, 0.5)), ord=order)


@samples("cumsum cumprod cummax cummin logcumsumexp")
def _(d, op):
    return (x := _rows(d)), d.dim(x.dim()), dict(dtype=d.maybe(d.dtype(), 0.3))


samples("_softmax _log_softmax")(lambda d, op: (x := _rows(d, FLOATS), d.dim(x.dim()), d.chance(0.03)))
samples("_safe_softmax")(lambda d, op: (x := _rows(d, FLOATS), d.dim(x.dim()), d.maybe(d.dtype(FLOATS), 0.1)))


@samples("_softmax_backward_data _log_softmax_backward_data")
def _(d, op):
    x = _rows(d, FLOATS)
    return x, d.tensor(x.shape, d.alike(x)), d.dim(x.dim()), d.alike(x)


@samples("sort topk")
def _(d, op):
    x = _rows(d)
    named = dict(dim=d.dim(x.dim()), k=d.randint(0, 3), stable=d.choice((None, True, False)))
    return x, named | {name: d.flag() for name in ("descending", "largest", "sorted")}


@samples("native_layer_norm native_layer_norm_backward")
def _(d, op):
    x = _rows(d, FLOATS, least=1)
    shape = d.near(x.shape[-d.randint(1, 2) :])
    affine = [d.maybe(d.like(x, shape), 0.7) for _ in "wb"]
    if op._opname == "native_layer_norm":
        return x, shape, *affine, d.choice((1e-5, 0.5))
    outer = [*x.shape[: x.dim() - len(shape)], *[1] * len(shape)]
    statistics = [d.tensor(outer, x.dtype).clone(memory_format=d.choice((torch.contiguous_format, None))) for _ in "mr"]
    return (
        d.tensor(x.shape, x.dtype),
        x,
        shape,
        *statistics,
        *affine,
        [d.flag(), *(y is not None and d.flag() for y in affine)],
    )


@samples("dot mv addmv mm addmm bmm baddbmm")
def _(d, op):
    d.tame = True
    batch, rows, inner, columns = d.size(), d.size(), d.choice((d.size(), d.size(), 35)), d.size()
    shapes = {
        "ot": ([inner], [inner], []),
        "mv": ([rows, inner], [inner], [rows]),
        "mm": ([rows, inner], [inner, columns], [rows, columns]),
        "bmm": ([batch, rows, inner], [batch, inner, columns], [batch, rows, columns]),
    }["bmm" if "bmm" in op._opname else op._opname.rstrip("_")[-2:]]
    a = d.tensor(shapes[0], d.dtype(_NUMERIC))
    bias = [d.tensor(d.broadcastable(shapes[2]), d.alike(a))] * ("add" in op._opname)
    return *bias, a, d.like(a, shapes[1]), {name: d.choice((1, 1, 1, 0, 2, -1, 0.5)) for name in ("alpha", "beta")}


def _sliding(d, count):
    """Stride, padding and dilation."""
    return [d.choices(usual, k=d.choice((1, count))) for usual in ((1, 1, 2, 3), (0, 0, 0, 1, 2), (1, 1, 1, 2))]


@samples("convolution")
def _(d, op):
    d.finite, count, groups, inputs = True, d.randint(1, 2), d.choice((1, 1, 2)), d.size()
    x = d.tensor([d.size(), inputs * groups, *d.choices((1, 3, 6), k=count)], d.dtype((*FLOATS, torch.int64)))
    weight = d.like(x, [groups * d.size(), inputs, *d.choices((1, 2, 3), k=count)])
    operands = [y.clone(memory_format=torch.contiguous_format) if d.chance(0.8) else y for y in (x, weight)]
    return *operands, d.maybe(d.like(x, weight.shape[:1])), *_sliding(d, count), d.chance(0.05), [0], groups


@samples("max_pool2d_with_indices")
def _(d, op):
    x = d.tensor([*d.shape(1, 2), *d.choices((1, 3, 6), k=2)]).contiguous()
    stride, padding, dilation = _sliding(d, 2)
    return x, d.choices((1, 2, 3), k=d.randint(1, 2)), stride * d.flag(), [padding[0]] * 2, dilation, d.chance(0.1)


# Python's arithmetic
def _python(count, *functions, kind=int):
    def sample(d, op):
        return [d.flag() if kind is bool else d.scalar() if d.chance(0.1) else d.randint(-7, 7) for _ in range(count)]

    samples(" ".join(f"python.{function.__name__}" for function in functions))(sample)


_python(1, operator.neg, operator.abs, torch.sym_float, torch.sym_int, math.floor, math.ceil, math.trunc)
_python(
    2,
    *operator.attrgetter(
        *["add", "sub", "mul", "floordiv", "mod", "pow", "truediv", "lt", "le", "gt", "ge", "eq", "ne"]
    )(operator),
)
_python(2, torch.sym_max, torch.sym_min)
_python(1, operator.not_, torch.sym_not, kind=bool)
_python(2, operator.and_, operator.or_, kind=bool)
samples("python.sym_sum")(lambda d, op: ([d.randint(-7, 7) for _ in range(d.randint(1, 4))],))
samples("python.sym_ite")(lambda d, op: (d.flag(), d.randint(-7, 7), d.randint(-7, 7)))
