"""Random arguments for torch ops, biased to the ones that kernels treat specially."""

import math
import random

import torch

FLOATS = (torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
DTYPES = (*FLOATS, *FLOATS, *INTEGERS, torch.bool, torch.bool)

_TAME = [0.0, -0.0, 1.0, -1.0, 2.0, 0.5, -0.5, 1.5, 2.5, -3.0, 0.25, 4.0]
_NOT_FINITE = [math.nan, -math.nan, math.inf, -math.inf]
_EXTREME = [
    0.1,
    1 / 3,
    -0.7,
    1e-3,
    257.0,
    2049.0,
    65504.0,
    1e5,
    -3e38,
    1e-40,
    6e-8,
    1e300,
    2.0**24 + 2,
    1 + 2**-11 + 2**-30,
]
_WIDE = [127, -128, 255, 256, 300, -129, 2049, 2**15, 70000, 2**24 + 1, 2**31, -(2**31), 2**60 + 2**36 + 1, 2**63 - 1]


class Draw(random.Random):
    """`finite` keeps to small finite floats, as the `fast` contract does. `tame` keeps out those that overflow a sum."""

    finite = tame = small_floats = False

    def chance(self, p):
        return self.random() < p

    def maybe(self, x, p=0.5):
        return x if self.chance(p) else None

    def flag(self):
        return self.chance(0.5)

    def size(self):
        return 0 if self.chance(0.04) else self.choice((1, 1, 2, 2, 3, 3, 4, 5))

    def shape(self, least=0, most=4):
        shape = [self.size() for _ in range(self.randint(least, max(least, most + (most == 4 and self.chance(0.2)))))]
        if shape and len(shape) < 4 and self.chance(0.25):  # long enough for a vector kernel and its tail
            shape[self.choice((-1, -1, 0))] = self.choice((17, 35, 67))
        return shape

    def near(self, shape):
        """The same shape, but now and then with a size or a rank that is off."""
        shape = list(shape)
        if self.chance(0.02):
            return self.choice((shape[1:], [1, *shape]))
        if shape and self.chance(0.08):
            shape[self.randrange(len(shape))] = self.size()
        return shape

    def broadcastable(self, shape):
        if self.chance(0.5):
            return self.near(shape)
        return [1 if self.chance(0.3) else n for n in shape[self.randint(0, len(shape)) :]]

    def dim(self, rank):
        rank = max(rank, 1)
        return self.choice((rank, -rank - 1)) if self.chance(0.02) else self.randint(-rank, rank - 1)

    def dims(self, rank):
        chosen = [d - rank * self.flag() for d in self.sample(range(rank), self.randint(0, rank))]
        return [*chosen, self.dim(rank)] if self.chance(0.1) else chosen

    def dtype(self, usual=DTYPES):
        return self.choice(DTYPES if self.chance(0.05) else usual)

    def alike(self, x):
        return x.dtype if self.chance(0.92) else self.dtype()

    def memory_format(self):
        formats = (torch.preserve_format, torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
        return self.choices((None, *formats), (6, 2, 2, 2, 1))[0]

    def _floats(self):
        if self.finite or self.chance(0.3 + 0.4 * self.tame):
            return _TAME
        ordinary = [self.gauss(0, 3) for _ in range(12)]
        return _TAME + _NOT_FINITE + ([] if self.tame else [*_EXTREME * (not self.small_floats), *ordinary])

    def scalar(self):
        if self.chance(0.08):
            return self.flag()
        if self.flag():
            return self.choice(_WIDE) if self.chance(0.3) and not (self.finite or self.tame) else self.randint(-3, 8)
        return self.choice(self._floats())

    def values(self, dtype):
        if dtype.is_floating_point:
            return self._floats()
        if dtype is torch.bool:
            return self.choice(([0, 1], [0, 1], [0, 0, 0, 0, 1]))
        info = torch.iinfo(dtype)
        wide = [] if self.finite or self.tame or self.flag() else [*_WIDE, info.min, info.max, 7, 8, 31, 64]
        return [n for n in (0, 1, 2, 3, 5, -1, -2, -7, *wide)[self.flag() :] if info.min <= n <= info.max]

    def strides(self, shape):
        order, kind = list(reversed(range(len(shape)))), self.random()
        if kind < 0.2 and len(shape) > 3:
            order = [1, *order[:-2], 0]
        elif kind < 0.55:
            self.shuffle(order)
        gaps, expands, odd = self.chance(0.2), self.chance(0.12), self.chance(0.25)
        strides, step = [0] * len(shape), 1
        for d in order:
            if not (expands and self.flag()):
                step = step * self.choice((1, 2)) + self.chance(0.2) if gaps else step
                strides[d], step = step, step * max(shape[d], 1)
        return [self.choice((0, 1, 2, 7, step, s)) if odd and n == 1 else s for n, s in zip(shape, strides)]

    def tensor(self, shape=None, dtype=None, values=None):
        shape = self.shape() if shape is None else [max(n, 0) for n in shape]
        dtype, strides, offset = dtype or self.dtype(), self.strides(shape), self.choice((0, 0, 0, 3))
        count = offset + 1 + sum(max(n - 1, 0) * stride for n, stride in zip(shape, strides))
        pool = torch.tensor(
            values or self.values(dtype), dtype=torch.float64 if dtype.is_floating_point else torch.int64
        )
        picks = torch.randint(len(pool), [count], generator=torch.Generator().manual_seed(self.getrandbits(32)))
        storage = pool[picks].to(dtype)
        if dtype is torch.bfloat16:  # the cast loses the sign of a NaN
            storage = storage.copysign(pool[picks].signbit().to(dtype) * -2 + 1)
        return storage.as_strided(shape, strides, offset)

    def of_rank(self, least, most=4, dtypes=DTYPES):
        return self.tensor(self.shape(0 if self.chance(0.03) else least, most), self.dtype(dtypes))

    def like(self, x, shape=None):
        return self.tensor(self.near(x.shape if shape is None else shape), self.alike(x))

    def positions(self, shape, size, wraps=False):
        values = list(range(-size * wraps, max(size, 1))) + [-size - 1, -1, size] * self.chance(0.06)
        return self.tensor(shape, self.choices((torch.int64, torch.int32, torch.int16), (20, 3, 1))[0], values)

    def bound(self, size):
        return self.choice((2**63 - 1, -(2**63), 100)) if self.chance(0.08) else self.randint(-size - 2, size + 2)
