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
    group.addoption(
        "--fail-on-unknown", action="store_true", help="also fail a test whose rewrite is neither proved nor refuted"
    )
    group.addoption(
        "--known-rewrites",
        metavar="FILE",
        help="the list of accepted findings (default: known-rewrites.txt in the root folder, if it is there)",
    )
    group.addoption(
        "--reproducers",
        metavar="DIR",
        help="where to save reproducers (default: fxproof-reproducers in the root folder)",
    )
    group.addoption("--audit-json", metavar="FILE", help="write the record that `fxproof audit FILE` reads")
    parser.addini("verify_passes", "more passes to watch, each as package.module:name", type="args")


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if config.getoption("verify_rewrites") or config.getoption("audit_json"):
        try:
            import fxproof.verify.torch_support  # noqa: F401
        except ImportError as error:
            raise pytest.UsageError(str(error)) from None
    if config.getoption("verify_rewrites"):
        from fxproof.harness.plugin_run import register

        register(config)
    if file := config.getoption("audit_json"):
        from fxproof.harness.audit.plugin import Auditing

        config.pluginmanager.register(Auditing(config, file), "fxproof-auditing")
