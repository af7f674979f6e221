"""Whole campaigns, each in processes of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fxproof.harness.cli import app

pytestmark = pytest.mark.no_verify_rewrites

CASES = Path(__file__).parents[1] / "cases"
PATIENCE = 240

SAVED = """
import torch
from fxproof.corpus.reproducers import Input, Program
CASE = Program((Input("x0", torch.{dtype}, ("n",)),), {steps}, ("v0",), dict(n=3))
"""
# execnet's own server, on a port that the system picks.
GATEWAY = """
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver as server
server.execmodel = get_execmodel("main_thread_only")
listening = server.bind_and_listen(("127.0.0.1", 0), server.execmodel)
print(listening.getsockname()[1], flush=True)
server.startserver(listening)
"""


@contextmanager
def process(*command, folder, **variables):
    paths = [CASES, *([CASES / "simulated_npu"] if "SIMULATED_NPU_COUNT" in variables else [])]
    env = dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, paths)), **variables)
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with subprocess.Popen([sys.executable, *command], cwd=folder, env=env, process_group=0, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def campaign(*options, folder, **variables):
    return process("-c", "from fxproof.harness.cli import app; app()", "fuzz", *options, folder=folder, **variables)


def finished(child):
    output = child.communicate(timeout=PATIENCE)[0]
    return child.returncode, output


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def save(folder, name, *steps, dtype="float32"):
    (folder / "findings").mkdir(exist_ok=True)
    (folder / "findings" / name).write_text(SAVED.format(steps=steps, dtype=dtype))


def test_ctrl_c_loses_no_finding_and_the_next_run_replays_it(tmp_path):
    options = "--pass", "faulty_passes:drop_add", "--workers", "1"
    with campaign(*options, "--minutes", "10", folder=tmp_path) as child:
        wait_for(lambda: list(tmp_path.glob("findings/test_*.py")))
        os.killpg(child.pid, signal.SIGINT)
        status, output = finished(child)
    assert (status, "Interrupted after" in output, "Traceback" in output) == (1, True, False), output
    saved = sorted(tmp_path.glob("findings/*.py"))
    with campaign(*options, "--minutes", "0", folder=tmp_path) as child:
        status, output = finished(child)
    assert (status, "0 programs" in output) == (1, True), output
    assert all(re.search(rf"{file.name} \([1-4] steps?\)\n  blame: pass \(drop_add\)", output) for file in saved)


def test_a_campaign_over_two_gateways_survives_the_death_of_one(tmp_path):
    with ExitStack() as stack:
        hosts = [tmp_path / "a", tmp_path / "b"]
        gateways = [stack.enter_context(process("-c", GATEWAY, folder=host.mkdir() or host)) for host in hosts]
        specs = [f"--tx=socket=127.0.0.1:{int(gateway.stdout.readline())}" for gateway in gateways]
        options = "--pass", "faulty_passes:wrong_when_told", "--minutes", "10", "--exitfirst"
        child = stack.enter_context(campaign(*options, *specs, folder=tmp_path))
        wait_for(lambda: len(list(tmp_path.glob("*/*/working"))) == 2)
        gateways[0].kill()
        gateways[0].wait()
        (next(hosts[1].glob("*/working")).parent / "go wrong").touch()
        status, output = finished(child)
    assert (status, "Workers lost on the way: gw0" in output) == (1, True), output
    assert list(tmp_path.glob("findings/test_pass_wrong_when_told_*.py"))


def test_the_simulated_npus_faulty_kernel_is_blamed(tmp_path):
    save(tmp_path, "test_a.py", "v1 = x0 + 1", "v2 = -v1", "v0 = v2.exp()")
    save(tmp_path, "test_b.py", "v0 = x0.relu()", dtype="float64")
    options = "--device", "npu", "--pass", "faulty_passes:harmless", "--import", "wrong_neg", "--minutes", "0"
    with campaign(*options, folder=tmp_path, SIMULATED_NPU_COUNT="1", ASCEND_RT_VISIBLE_DEVICES="5") as child:
        status, output = finished(child)
    assert status == 1, output
    assert "test_kernel_aten_neg_default_value.py (1 step)\n  blame: kernel (aten.neg.default)" in output
    assert "computes float64 as float32" in output
    source = (tmp_path / "findings/test_kernel_aten_neg_default_value.py").read_text()
    for note in ("device: simulated 5", "driver: simulated DRIVER", "seen again with ASCEND_LAUNCH_BLOCKING=1: yes"):
        assert f"# {note}\n" in source


def test_a_missing_device_is_an_error_and_nothing_runs(tmp_path):
    with campaign("--device", "npu", folder=tmp_path, SIMULATED_NPU_COUNT="0") as child:
        assert finished(child) == (
            2,
            "fxproof fuzz: --device npu was asked for, but torch.npu.is_available() is False\n",
        )


def test_a_gateway_that_does_not_answer_is_an_error(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with campaign(f"--tx=socket=127.0.0.1:{deaf.getsockname()[1]}", folder=tmp_path) as child:
            status, output = finished(child)
    assert (status, "Connection refused" in output, "Traceback" in output) == (2, True, False), output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "tpu"], "unknown device 'tpu'"),
        (["--minutes", "-1"], "--minutes"),
        (["--minutes", "nan"], "--minutes"),
        (["--out", __file__], "--out must be a folder"),
        (["--workers", "2", "--tx", "popen"], "not both"),
    ],
)
def test_bad_usage(options, message):
    result = CliRunner().invoke(app, ["fuzz", *options], env=dict(NO_COLOR="1"))
    assert (result.exit_code, message in result.output) == (2, True), result.output
