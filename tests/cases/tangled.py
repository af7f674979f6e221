"""Random graphs that are thick with views, copies and writes, for testing the layout and alias obligations."""

import itertools

import torch
from pair import differ
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify.arith.sampling import Evaluator

aten = torch.ops.aten

STEPS = [
    lambda a, b: a.clone(),
    lambda a, b: a.clone(),
    lambda a, b: a.contiguous(),
    lambda a, b: a.transpose(0, -1),
    lambda a, b: a.view(a.shape),
    lambda a, b: a.view(-1),
    lambda a, b: aten.reshape.default(a, [-1]),
    lambda a, b: aten.reshape.default(a, list(b.shape)),
    lambda a, b: a.unsqueeze(1),
    lambda a, b: a.squeeze(1),
    lambda a, b: a[1:],
    lambda a, b: a[:1],
    lambda a, b: a[..., ::2],
    lambda a, b: a[0],
    lambda a, b: a.expand(b.shape),
    lambda a, b: a.repeat([1] * a.dim()),
    lambda a, b: a.detach(),
    lambda a, b: a.flip(0),
    lambda a, b: a + 0,
    lambda a, b: a * 1,
    lambda a, b: -a,
    lambda a, b: 1 / a,
    lambda a, b: a + b,
    lambda a, b: torch.zeros_like(a),
    lambda a, b: torch.where(a > 0, a, b),
    lambda a, b: b.copysign(a),
    lambda a, b: torch.cat([a, b]),
    lambda a, b: torch.cat([a[:1], a[1:]]),
    lambda a, b: a.sum(0, keepdim=True),
    lambda a, b: a.sort(0)[0],
    lambda a, b: torch.rand_like(a),
    lambda a, b: a.as_strided((2,), (1,)),
    lambda a, b: a.as_strided((2,), (1,), 0),
    lambda a, b: torch.slice_scatter(a, b),
    lambda a, b: a.add_(1),
    lambda a, b: a.mul_(2),
    lambda a, b: a.zero_(),
    lambda a, b: a.copy_(b),
    lambda a, b: a.sub_(b),
]


def arguments(n, m, transposed, overlapping=False):
    """Halves, which add up exactly in any order, with both zeros among them."""
    block = (torch.arange(2 * n * m + 3) % 11 - 5) * -0.5
    x, y = block[1 : n * m + 1], block[2:] if overlapping else block[n * m + 2 :].clone()
    y = y[: n * m]
    return x.view(n, m), y.view(m, n).t() if transposed else y.view(n, m)


class Tangle:
    def __init__(self, random):
        self.transposed, self.steps = random.random() < 0.5, []
        for _ in range(random.randint(2, 8)):
            count = 2 + len(self.steps)
            picks = [max(random.randrange(count), random.randrange(count)) for _ in range(2)]
            self.steps.append((random.choice(STEPS), *picks))
            self.returned = [count]
            try:
                self(*arguments(3, 4, self.transposed))
            except Exception:
                self.steps.pop()
        count = 2 + len(self.steps)
        self.returned = [count - 1, *(random.randrange(count) for _ in range(random.randrange(3)))]
        self.hides_last = random.random() < 0.5

    hides_last = False

    def __call__(self, x, y):
        values = [x, y]
        for step, a, b in self.steps:
            values.append(step(values[a], values[b]))
        first, *rest = (values[k] for k in self.returned)
        return first * 3 if self.hides_last else first, *rest

    def trace(self):
        x, y = arguments(3, 4, self.transposed)
        return make_fx(lambda x, y: self(x, y), tracing_mode="symbolic")(x.clone(), y.clone())

    def difference(self, before, after, premises):
        """The first difference at sizes that the premises allow, with inputs apart and overlapping."""
        names = [str(size) for size in before.graph.find_nodes(op="placeholder")[0].meta["val"].shape]
        for sizes, overlapping in itertools.product([(3, 4), (2, 2), (5, 3), (2, 6)], [False, True]):
            point = Evaluator({**premises.hints, **dict(zip(names, sizes, strict=True))})
            pinned = all(name == str(size) for name, size in zip(names, sizes, strict=True) if name.isdigit())
            if pinned and all(map(point.attempt, premises.conditions)):
                args = arguments(*sizes, self.transposed, overlapping)
                try:
                    found = differ(before, after, args)
                except RuntimeError:  # the old graph does not run here, so nothing is claimed
                    continue
                if found:
                    return f"{found} at {sizes}, {overlapping=}\n{before.code}\n{after.code}"
        return None
