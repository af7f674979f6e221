import os
import signal
import threading
import time

import pytest

from fxproof.verify.arith import solver


def pigeons(count):
    """Unsatisfiable, and exponentially hard."""
    holes = "".join(f"(declare-const x{k} Int)(assert (<= 1 x{k} {count - 1}))" for k in range(count))
    return f"{holes}(assert (distinct {' '.join(f'x{k}' for k in range(count))}))"


@pytest.fixture
def ctrl_c_in_z3(monkeypatch):
    """Presses Ctrl-C just after a check begins. Gives the answers of the checks that have ended."""
    check, answers = solver._check, []

    def interrupted(*args):
        pressing = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
        pressing.start()
        answers.append(check(*args))
        pressing.join()
        return answers[-1]

    monkeypatch.setattr(solver, "_check", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield answers
    signal.signal(signal.SIGINT, handler)


def test_ctrl_c_stops_a_check_that_would_not_end(ctrl_c_in_z3, monkeypatch):
    monkeypatch.setattr(solver, "SECONDS", 3600)
    with pytest.raises(KeyboardInterrupt):
        solver.Run(pigeons(40), 2**31, floats=False, algebraic=False).satisfiable  # noqa: B018
    assert ctrl_c_in_z3 == [None]


def test_a_ctrl_c_that_the_process_survives_changes_no_answer(ctrl_c_in_z3):
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    assert solver.Run(pigeons(7), 2**31, floats=False, algebraic=False).satisfiable is False
    assert heard == [True]


@pytest.mark.parametrize(("share_of_cpu", "answer"), [(0.1, False), (1, None)])
def test_only_cpu_time_counts_against_the_clock(monkeypatch, share_of_cpu, answer):
    monkeypatch.setattr(solver, "SECONDS", 0.2)
    real = solver._interruptibly

    def timed_out_once(*_):
        monkeypatch.setattr(solver, "_interruptibly", real)
        time.sleep(solver.SECONDS)
        return None, share_of_cpu * solver.SECONDS

    monkeypatch.setattr(solver, "_interruptibly", timed_out_once)
    assert solver.Run(pigeons(3), 10**6 * share_of_cpu, floats=False, algebraic=False).satisfiable is answer
