"""What a watched run reports when something beside the rewrite goes wrong."""

import logging

import pytest
import torch
from watching import rulings, seen

from fxproof.passes.observers import observing

pytestmark = pytest.mark.no_verify_rewrites

BURIED = """
import logging
from fxproof.harness import watched
from watching import aten, bypass, trace

def test_wrong():
    logging.getLogger("suite").warning("worth reading")
    logging.getLogger("suite").handle(logging.LogRecord("torch.__trace", 30, "utils.py", 1, "", (), None))
    watched(lambda graph: bypass(graph, aten.neg.default))(trace(lambda x: x.neg().sin(), (3,)).graph)
"""


def test_an_observer_that_raises_inside_a_compile_is_an_error(tmp_path, caplog):
    class Broken:
        def started(self, gm): ...

        def finished(self, gm, audit):
            raise KeyError("lost")

    caplog.set_level(logging.ERROR, "fxproof")
    with seen(tmp_path) as tally, observing(Broken()):
        result = torch.compile(lambda x: x.sin(), backend="fxproof_eager")(torch.ones(3))
    assert torch.equal(result, torch.ones(3).sin())
    assert rulings(tally) == [("passes", "error")] and "KeyError('lost')" in tally.findings[0].reason


def test_torchs_trace_log_does_not_bury_a_finding(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_buried.py").write_text(BURIED)
    assert pytest.main(["--verify-rewrites", "-p", "no:cacheprovider", "--assert=plain", "--rootdir", "."]) == 1
    out = capsys.readouterr().out
    assert "worth reading" in out and "torch.__trace" not in out


def test_patching_a_cache_option_in_a_watched_test_leaves_it_as_it_was(tmp_path):
    from torch._inductor import config

    with config.patch(fx_graph_cache=True):
        with seen(tmp_path), config.patch(fx_graph_cache=True):
            assert not config.fx_graph_cache
        assert config.fx_graph_cache is True
