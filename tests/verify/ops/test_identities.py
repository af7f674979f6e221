"""The proof alone, without the runs that could hide a false one, on right rewrites and their wrong twins.

The quick profile takes every third.
"""

import pytest
from hypothesis import settings
from identities import IDENTITIES, OPEN

from fxproof.verify import validate
from fxproof.verify.replay.search import Search


@pytest.fixture(autouse=True)
def _no_runs(monkeypatch):
    monkeypatch.setattr(Search, "run", lambda *args, **kwargs: False)


@pytest.mark.parametrize("case", IDENTITIES[:: 1 if settings().max_examples > 100 else 3], ids=lambda case: case.name)
def test_the_right_rewrite_is_proved_and_its_twin_is_not(case):
    assert case.name in OPEN or validate(case.before, case.right, case.args, contract=case.contract).proved
    assert not case.wrong or not validate(case.before, case.wrong, case.args, contract=case.contract).proved
