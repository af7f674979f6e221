"""docs/reference.md lists what the code has, and nothing that it has not."""

import dataclasses
import enum
import inspect
import re
from functools import cached_property
from unittest import mock

import manual
import pytest
import typer
from manual import ROOT

from fxproof import harness, passes, verify
from fxproof.corpus.devices import KINDS
from fxproof.harness import plugin
from fxproof.harness.cli import app
from fxproof.passes import registry
from fxproof.verify.arith import query
from fxproof.verify.validating.settling import RewriteVerdict

TEXT = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
PACKAGES = (verify, passes, harness)
PUBLIC = {name: getattr(package, name) for package in PACKAGES for name in package.__all__}
ENUMERATIONS = {name: x for name, x in PUBLIC.items() if isinstance(x, enum.EnumType)}
RECORDS = {name: x for name, x in PUBLIC.items() if isinstance(x, type) and dataclasses.is_dataclass(x)}
COMMANDS = typer.main.get_command(app).commands
DRIVERS_OWN = {"ruling", "attempt", "adviser"}  # fields of Remark


def section(title):
    return re.search(rf"^#+ `?{re.escape(title)}`?\n(.*?)(?=^#|\Z)", TEXT, re.MULTILINE | re.DOTALL)[1]


def rows(title):
    """Each row that has code, as the code spans of each cell."""
    lines = (line for line in section(title).splitlines() if line.startswith("|") and "`" in line)
    return [[re.findall(r"`(.+?)`", cell) for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def column(title, k):
    return sorted(span for row in rows(title) for span in row[k])


def signature(name):
    def plain(x):
        return x.replace(annotation=x.empty, default=x.default.value if isinstance(x.default, enum.Enum) else x.default)

    return f"{name}{inspect.Signature([*map(plain, inspect.signature(PUBLIC[name]).parameters.values())])}"


def options(command):
    return sorted(name for x in command.params for name in (*x.opts, *x.secondary_opts) if name.startswith("-"))


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_functions_and_their_signatures(package):
    names = set(package.__all__) - set(ENUMERATIONS) - set(RECORDS)
    assert column(package.__name__, 0) == sorted(map(signature, names))


@pytest.mark.parametrize("name", RECORDS)
def test_fields(name):
    kind = RewriteVerdict if name == "Verdict" else RECORDS[name]
    computed = {x for x, member in inspect.getmembers(kind) if isinstance(member, property | cached_property)}
    fields = {field.name for field in dataclasses.fields(kind)} | computed
    assert column(name, 0) == sorted(x for x in fields - DRIVERS_OWN if not x.startswith("_"))


def test_enumerations():
    listed = {name: values for (name,), values, _ in rows("Enumerations")}
    assert listed == {name: list(kind) for name, kind in ENUMERATIONS.items()}


def test_commands_and_their_options():
    listed = {usage.split()[1]: sorted(x for x in spans if x[0] == "-") for (usage,), spans, _ in rows("Commands")}
    assert listed == {name: options(command) for name, command in COMMANDS.items()}
    assert column("Exit status", 0) == sorted(COMMANDS)


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_a_command_in_a_sentence_has_only_real_options(page):
    for span in manual.code_spans(page):
        if found := re.match(r"fxproof (\w+)(.*?)( -- |$)", span):
            assert set(re.findall(r"(?<= )--[\w-]+", found[2])) <= {"--help", *options(COMMANDS[found[1]])}, span


def test_pytest_options_settings_and_markers():
    plugin.pytest_addoption(parser := mock.Mock())
    calls = parser.getgroup().addoption.call_args_list + parser.addini.call_args_list
    markers = [re.match(r"\w+", marker)[0] for marker in plugin.MARKERS]
    assert column("pytest", 1) == sorted([call.args[0] for call in calls] + markers)


def test_environment_variables():
    files = [file for folder in ("verify", "passes", "corpus", "harness") for file in (ROOT / folder).rglob("*.py")]
    reading = re.compile(r'(?:environ\.get\(|environ\.pop\(|getenv\(|environ\[)"(\w+)"(?!\] =)')
    read = {name for file in files for name in reading.findall(file.read_text(encoding="utf-8"))}
    of_devices = {name for kind in KINDS.values() for name in (kind.visible_devices, kind.launch_blocking) if name}
    listed = set(re.findall(r"`([A-Z_]+)`", section("Environment variables")))
    assert listed == read | of_devices | {registry.SHUT_DOWN, registry.DYNAMIC}


def test_the_budget_of_a_query():
    steps = [query.LINEAR_STEPS, query.NONLINEAR_STEPS, query.FLOAT_STEPS]
    assert re.findall(r"\d[\d,]+\d", section("Budgets and limits")) == [f"{count:,}" for count in steps]
