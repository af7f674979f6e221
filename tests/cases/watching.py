"""Small passes, right and wrong, and a way to see what the hooks make of them."""

from contextlib import contextmanager, suppress
from unittest import mock

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.harness.hooks.findings import Tally
from fxproof.harness.hooks.session import watching
from fxproof.harness.hooks.watcher import Watcher

aten = torch.ops.aten


@contextmanager
def seen(folder):
    """Yields a Tally that is filled when the block ends."""
    watcher, tally = Watcher(folder), Tally()
    try:
        with watching(watcher):
            yield tally
    finally:
        tally.add(watcher.take())


def rulings(tally):
    return [(finding.pass_name.rpartition(".")[2], finding.ruling) for finding in tally.findings]


class _Stop(BaseException):
    pass


def run_inductors_passes(fn, *args, **options):
    """Compiles as far as the end of the post-grad passes, and generates no code."""
    torch.compiler.reset()
    with mock.patch("torch._inductor.compile_fx.GraphLowering", side_effect=_Stop), suppress(_Stop):
        torch.compile(fn, **options)(*args)


def trace(fn, *shapes):
    return make_fx(fn, tracing_mode="symbolic")(*(torch.randn(shape) for shape in shapes))


def bypass(graph, *targets):
    """Replaces each call of these ops by its first argument."""
    for node in list(graph.nodes):
        if node.target in targets:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
