"""The pytest plugin's entry point. It only declares options, so without the flag neither torch nor z3 is imported."""

import pytest

MARKERS = (
    "known_rewrites(*passes): under --verify-rewrites, findings in these passes (in any, if none is named) "
    "do not fail the test",
    "no_verify_rewrites: under --verify-rewrites, do not watch this test",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fxproof", "proving FX rewrites")
    group.addoption(
        "--verify-rewrites", action="store_true", help="prove or refute every FX rewrite made while the tests run"
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
