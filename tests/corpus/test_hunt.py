import pytest
import torch

from fxproof.corpus import hunt, reproducers
from fxproof.corpus.outcomes import Setup
from fxproof.corpus.programs.program import Input, Program

pytestmark = pytest.mark.no_verify_rewrites


class Notes:
    def __init__(self):
        self.sources = []

    def checked(self, case, saved_as, outcome):
        pass

    def found(self, finding, case, saved_as, test_source):
        self.sources.append(test_source)


def test_a_hang_is_saved_at_once_and_then_shrunk():
    steps = "v0 = x0.cos()", "v1 = v0 + 1", "v2 = v1.exp()"
    case, notes = Program((Input("x0", torch.float32, (4,)),), steps, ("v2",)), Notes()
    hunt.Hunt(Setup(passes=("faulty_passes:dies_or_hangs",)), 6, notes).run({"test_a.py": case}, [], "0", 0)
    assert [reproducers.case_in(source, "").steps for source in notes.sources] == [steps, steps[:1]]
    assert all("no answer in 6 seconds" in source for source in notes.sources)
