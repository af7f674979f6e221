import gc
import random
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from folding import trace
from pair import differ

from fxproof.passes import optimize
from fxproof.verify.rewriting import Rewriter

PROGRAMS = [
    lambda x, y: torch.cat([x * y, y * x], 1)[:, : x.shape[1]].t().t().unsqueeze(0).unsqueeze(0) + x.clone(),
    lambda x, y: (x.reshape(-1).abs().view(x.shape)[:, :4096] + 0).exp() * torch.ones_like(y),
    lambda x, y: torch.where(torch.arange(x.shape[1]) >= 0, x, y).double().float().sin(),
    lambda x, y: torch.cat([x[:1], x[1:]])[torch.arange(x.shape[0])].half().float() - y[:, :1].repeat(1, x.shape[1]),
]


def graphs():
    return [trace(program, "f:n,m f:n,m") for program in PROGRAMS]


def outcome(gm):
    audit = optimize(gm)
    assert audit.applied and not audit.errors
    return gm.code, [(x.pass_name, x.node, x.outcome, x.verdict.reason) for x in audit.applied + audit.skipped]


@pytest.fixture(scope="module")
def expected():
    return [outcome(gm) for gm in graphs()]


def test_the_order_of_graphs_changes_nothing(expected):
    numbered = list(enumerate(graphs()))
    random.Random(1).shuffle(numbered)
    assert {k: outcome(gm) for k, gm in numbered} == dict(enumerate(expected))


def test_threads_that_optimise_at_once_agree_with_one(expected):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(outcome, graphs() + graphs())) == expected * 2
    finally:
        sys.setswitchinterval(interval)


def test_nothing_of_a_graph_is_kept():
    def optimised():
        gm = trace(PROGRAMS[1], "f:n,m f:n,m")
        outcome(gm)
        return weakref.ref(gm.graph)

    graph = optimised()
    optimised()  # torch itself remembers the latest trace
    gc.collect()
    assert graph() is None


class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_ctrl_c_that_python_drops_still_stops_the_work(monkeypatch):
    prove, proofs = Rewriter.prove, []

    def interrupted(self, plan):
        proofs.append(plan)
        Finaliser()
        return prove(self, plan)

    monkeypatch.setattr(Rewriter, "prove", interrupted)
    gm = trace(PROGRAMS[0], "f:n,m f:n,m")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            optimize(gm)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(proofs) == 1
    assert differ(PROGRAMS[0], gm, (torch.randn(3, 4), torch.randn(3, 4))) is None
