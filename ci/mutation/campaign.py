"""Mutation-tests verify/. `ci/mutate` starts this in a private copy of the project; see docs/mutation.md."""

import argparse
import dataclasses
import gc
import json
import pickle
import pkgutil
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest
from hypothesis import Phase, settings
from mutants import Mutant, read
from running import FINISHED, Runner, Worker

PACKAGE = Path("fxproof/verify").absolute()
TESTS = ["tests/verify", *(f"tests/passes/test_{name}.py" for name in ("rules", "driver", "unlock"))]
UNTRUSTED = [line for line in Path(__file__).with_name("untrusted.txt").read_text().splitlines() if line[:1] not in "#"]
QUICK_TEST = 0.05  # seconds


def log(name: str) -> list[Any]:
    return [json.loads(line) for line in Path(name).read_text().splitlines()] if Path(name).exists() else []


def append(name: str, record: Any) -> None:
    with open(name, "a") as file:
        print(json.dumps(record), file=file)


def is_untrusted(place: str) -> bool:
    return any(fnmatch(place, pattern) for pattern in UNTRUSTED)


def generated() -> dict[str, tuple[list[Mutant], str]]:
    if not (saved := Path("mutants.pickle")).exists():
        files = [str(path.relative_to(PACKAGE)) for path in sorted(PACKAGE.rglob("*.py"))]
        found = {file: read(PACKAGE, file) for file in files if not is_untrusted(f"{file}:")}
        for mutants, _ in found.values():
            mutants[:] = [mutant for mutant in mutants if not is_untrusted(f"{mutant.file}:{mutant.function}")]
        saved.write_bytes(pickle.dumps(found))
    return pickle.loads(saved.read_bytes())


class Campaign:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.files = generated()
        self.mutants = [mutant for mutants, _ in self.files.values() for mutant in mutants]
        random.Random(0).shuffle(self.mutants)  # so that a run cut short is a random sample
        self.results = {result["name"]: result for result in log("results.jsonl")}
        self.kills: dict[str, Counter[str]] = defaultdict(Counter)
        for result in self.results.values():
            self.note_kill(result)

    def pytest_collection(self) -> None:
        settings.register_profile(
            "mutation", settings(), phases=[Phase.explicit, Phase.generate], report_multiple_bugs=False
        )
        settings.load_profile("mutation")

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for module in pkgutil.walk_packages([str(PACKAGE)], "fxproof.verify."):
            import_module(module.name)
        self.runner = Runner(session.items, PACKAGE)
        session.config.pluginmanager.register(self.runner)
        self.worker = Worker(self.runner)
        groups = [patterns.split(",") for patterns in self.options.patterns]
        chosen = [x for group in groups for x in self.mutants if any(fnmatch(x.name, pattern) for pattern in group)]
        try:
            self.survey()
            self.warm_up()
            for mutant in chosen:
                if time.time() < self.options.stop_at:
                    self.attack(mutant)
        finally:
            self.worker.stop()
        return True

    def survey(self) -> None:
        known = {record["test"] for record in log("survey.jsonl")}
        new = [test for test in self.runner.items if test not in known]
        probed = {file: source for file, (_, source) in self.files.items()}
        for record in self.worker.ask("survey", new, probed):
            append("survey.jsonl", record)
        self.worker.stop()
        self.seconds: dict[str, float] = {}
        self.reaching: dict[str, list[str]] = defaultdict(list)
        for record in log("survey.jsonl"):
            if not record["passed"]:
                print("left out, since it does not pass:", record["test"])
            elif record["test"] in self.runner.items:
                self.seconds[record["test"]] = record["seconds"]
                for probe in record["probes"]:
                    self.reaching[probe].append(record["test"])
        # A test that takes a function's rare paths is likely to be about that function.
        self.focus: dict[str, Counter[str]] = defaultdict(Counter)
        for function, probe in {(x.file + x.function, probe) for x in self.mutants for probe in x.probes}:
            if len(tests := self.reaching[probe]) < 100:
                self.focus[function].update(dict.fromkeys(tests, 1 / max(1, len(tests))))
        self.controlled = {result["killer"] for result in self.results.values()}

    def warm_up(self) -> None:
        """Torch loads much on first use. Runs each file's first test, so that no fork pays for that."""
        for test in {test.partition("::")[0]: test for test in reversed(self.seconds)}.values():
            if self.seconds[test] < 2:
                self.runner.passes(test)
        self.runner.forget()
        self.runner.index()
        gc.freeze()

    def note_kill(self, result: dict[str, Any]) -> None:
        if result["killer"]:
            for place in (result["file"], result["file"] + result["function"]):
                self.kills[place][result["killer"]] += 1

    def ordered(self, mutant: Mutant, tests: Iterable[str]) -> dict[str, float]:
        function = mutant.file + mutant.function

        def cost_per_chance(test: str) -> tuple[float, str]:
            near = self.kills[function][test] + self.focus[function][test]
            return (0.02 + self.seconds[test]) / (1 + 30 * near + 3 * self.kills[mutant.file][test]), test

        return {test: self.seconds[test] for test in sorted(tests, key=cost_per_chance)}

    def attack(self, mutant: Mutant) -> None:
        before = self.results.get(mutant.name)
        if not mutant.probes:  # it acts while its module is imported, which is over before the fork
            return None
        if before and (before["killer"] or not self.options.survivors):
            return None
        passed = before["passed"] if before else []
        tests = {test for probe in mutant.probes for test in self.reaching[probe]}.difference(passed)
        chosen = {
            test for test in tests if re.search(self.options.tests, test) and self.seconds[test] < 5 * self.options.cap
        }
        killer, seconds = FINISHED, 0.0
        if chosen:
            change = mutant.file, mutant.applied_to((PACKAGE / mutant.file).read_text())
            is_fresh = not self.worker.left
            *ran, killer = self.worker.ask("passing", self.ordered(mutant, chosen), self.options.cap, change)
            passed, tests, seconds = [*passed, *ran], tests.difference(ran), self.worker.seconds
            if killer and not self.is_fair(killer, is_fresh):
                return self.attack(mutant)
        elif before:
            return None
        result = dataclasses.asdict(mutant) | dict(killer=killer, passed=passed, untried=len(tests), seconds=seconds)
        self.results[mutant.name] = result
        self.note_kill(result)
        return append("results.jsonl", result)

    def is_fair(self, test: str, is_fresh: bool) -> bool:
        """Whether the test passes without the mutant, where earlier mutants may have left something behind."""
        if test in self.controlled and self.seconds[test] > QUICK_TEST:
            return True
        if is_fresh:
            self.worker.stop()
        if FINISHED in list(self.worker.ask("passing", {test: self.seconds[test]}, 1, None)):
            self.controlled.add(test)
            return True
        self.worker.stop()
        print("failed without a mutant:", test)
        if is_fresh:
            self.seconds[test] = float("inf")
        return False

    def report(self) -> None:
        rows: dict[str, Counter[str]] = defaultdict(Counter)
        with open("survivors.txt", "w") as survivors:
            for file, (mutants, _) in self.files.items():
                row = rows[file.partition("/")[0] if "/" in file else "top level"]
                row["generated"] += len(mutants)
                for mutant in sorted(mutants, key=lambda mutant: mutant.span):
                    if mutant.probes and (result := self.results.get(mutant.name)):
                        row["killed" if result["killer"] else "survived"] += 1
                        if not result["killer"]:
                            tried = f"{len(result['passed'])} tests passed, {result['untried']} untried"
                            print(
                                f"{mutant.name} line {mutant.line}: {mutant.old!r} -> {mutant.new!r}; {tried}",
                                file=survivors,
                            )
        for folder, row in rows.items():
            print(f"{folder:12}", *(f"{row[column]:6} {column}" for column in ("generated", "killed", "survived")))
        print("The survivors are in", Path("survivors.txt").absolute())


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/mutate FOLDER", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="mutants to run, in order: 'graphs/*,scope.py*' 'ops/*'"
    )
    parser.add_argument(
        "--cap", type=float, default=0.25, help="start no more tests on a mutant after these CPU seconds"
    )
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long; a new run resumes")
    parser.add_argument("--survivors", action="store_true", help="give survivors the tests that they have not yet seen")
    parser.add_argument("--tests", default="", help="use only the tests whose names match this regular expression")
    options = parser.parse_args()
    options.stop_at = time.time() + 60 * options.minutes
    campaign = Campaign(options)
    flags = ["-qq", "-s", "--disable-warnings", "--basetemp=tmp", "--ignore=tests/verify/ops/test_docs.py"]
    if status := pytest.main([*TESTS, *flags], plugins=[campaign]):
        raise SystemExit(status)
    campaign.report()


if __name__ == "__main__":
    main()
