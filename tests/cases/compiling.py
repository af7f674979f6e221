"""What the tests of `torch.compile` share."""

from collections import Counter
from contextlib import contextmanager

import torch

from fxproof.passes.observers import observing

REPEAT = "repeat_to_expand_pass"  # a fold that Inductor does not make by itself
UNCACHED = {"fx_graph_cache": False}


def repeats(x):
    return x.sum(1, keepdim=True).repeat(1, 3).cos()


class _RepeatsInBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x) + 1

    @staticmethod
    def backward(ctx, grad):
        return repeats(grad)


def repeats_in_backward(x):
    """Takes a tensor with three columns."""
    return _RepeatsInBackward.apply(x)


def gradient(fn, x, *args):
    x = x.detach().requires_grad_()
    out = fn(x, *args)
    return torch.autograd.grad(out, x, torch.ones_like(out))[0]


def compiled(fn, backend="fxproof", dynamic=True, **options):
    """With Inductor's caches off, so that the passes run."""
    caches = UNCACHED if backend in ("fxproof", "inductor") else {}
    return torch.compile(fn, backend=backend, dynamic=dynamic, fullgraph=True, options={**caches, **options})


class Seen:
    """The graphs that the driver worked on, and its record of each."""

    def __init__(self):
        self.graphs, self.audits = [], []

    def started(self, gm):
        self.graphs.append(gm)

    def finished(self, gm, audit):
        self.audits.append(audit)

    @property
    def applied(self):
        return Counter(remark.pass_name for audit in self.audits for remark in audit.applied)

    @property
    def errors(self):
        return [remark for audit in self.audits for remark in audit.errors]


@contextmanager
def watching():
    """Starts from a Dynamo that has compiled nothing."""
    torch.compiler.reset()
    with observing(seen := Seen()):
        yield seen
