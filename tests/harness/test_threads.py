"""Judging a rewrite neither disturbs other threads nor is disturbed by them."""

import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from watching import aten, bypass, seen, trace

from fxproof.harness import watched
from fxproof.verify.replay.safety import Guarded


@watched
def drop_clones(graph):
    bypass(graph, aten.clone.default)


@watched
def drop_sines(graph):
    bypass(graph, aten.sin.default)


@watched
def multiply_by_a_third(graph):
    for node in graph.find_nodes(op="call_function", target=aten.div.Tensor):
        node.target, node.args = aten.mul.Tensor, (node.args[0], 1 / 3)


def noisy(x):
    return torch.native_dropout(x.clone().sin() / 3, 0.5, True)[0] + torch.rand(x.shape)


PASSES = (drop_clones, drop_sines, multiply_by_a_third)


@contextmanager
def drawing_meanwhile():
    """Yields a list that a thread fills from the process's generator."""
    draws, stop = [], threading.Event()

    def draw():
        while not stop.wait(0.0005):
            draws.append(torch.rand(()))

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        yield draws
    finally:
        stop.set()
        thread.join()


def outcomes(tally):
    return Counter((finding.pass_name, finding.ruling, finding.reason) for finding in tally.findings)


def test_a_thread_that_draws_gets_its_own_numbers_and_changes_no_verdict(tmp_path):
    graphs = [[trace(noisy, (3, 4)) for _ in PASSES] for _ in range(2)]
    with seen(tmp_path) as alone:
        for fx_pass, gm in zip(PASSES, graphs[0]):
            fx_pass(gm.graph)
    torch.manual_seed(7)
    with drawing_meanwhile() as draws, seen(tmp_path) as together:
        for fx_pass, gm in zip(PASSES, graphs[1]):
            fx_pass(gm.graph)
    generator = torch.Generator().manual_seed(7)
    assert len(draws) > 10 and {x.dtype for x in draws} == {torch.float32}
    assert draws == [torch.rand((), generator=generator) for _ in draws]
    assert [finding.ruling for finding in alone.findings] == ["proved", "refuted", "rounding-only"]
    assert outcomes(together) == outcomes(alone)


def test_threads_that_compile_at_once_get_the_verdicts_of_one_thread(tmp_path):
    def compile_with(fx_pass):
        def forward(gm, _):
            fx_pass(gm.graph)
            gm.recompile()
            return gm

        def backend(gm, inputs):
            return forward(torch.fx.experimental.proxy_tensor.make_fx(gm, tracing_mode="fake")(*inputs), inputs)

        torch.compile(lambda x: x.clone().sin() / 3, backend=backend, dynamic=False)(torch.ones(3, 4))

    stderr, tallies = sys.stderr, []
    for workers in (1, 3):
        torch.compiler.reset()
        with seen(tmp_path) as tally, ThreadPoolExecutor(workers) as pool:
            list(pool.map(compile_with, PASSES))
        tallies.append(outcomes(tally))
    assert tallies[0].total() == 3 and tallies[0] == tallies[1] and sys.stderr is stderr


def test_a_replay_does_not_stop_another_thread_from_compiling():
    graphs = []
    compiled = torch.compile(lambda x: x.cos(), backend=lambda gm, _: graphs.append(gm) or gm)
    with Guarded(), ThreadPoolExecutor(1) as pool:
        compiled(torch.ones(2))
        assert not graphs
        pool.submit(compiled, torch.ones(2)).result()
    assert len(graphs) == 1
