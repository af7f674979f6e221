"""Runs tests on changed code in forks of one warm process, so that no mutant pays for importing torch."""

import builtins
import functools
import gc
import multiprocessing
import os
import resource
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from mutants import PROBE

MEMORY_LIMIT = 8 << 30
REQUESTS_PER_FORK = 60
FINISHED = ""


def _functions_in(source: str, path: str) -> dict[tuple[str, int], CodeType]:
    """Every function's code, under a key that does not depend on line numbers."""
    found: dict[tuple[str, int], CodeType] = {}
    counts: Counter[str] = Counter()
    stack = [compile(source, path, "exec", dont_inherit=True)]
    while stack:
        code = stack.pop()
        found[code.co_qualname, counts[code.co_qualname]] = code
        counts[code.co_qualname] += 1
        stack.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return found


class Runner:
    """Holds the collected tests and the live functions of the package, whose code a fork replaces."""

    def __init__(self, items: list[pytest.Item], package: Path) -> None:
        self.items = {item.nodeid: item for item in items}
        self.package = package
        self.failed = False
        self.index()

    def index(self) -> None:
        self.functions: dict[str, list[FunctionType]] = defaultdict(list)
        self.caches: list[Any] = []
        cache_type = type(functools.cache(print))
        gc.collect()
        for x in gc.get_objects():
            if type(x) is FunctionType and x.__code__.co_filename.startswith(str(self.package)):
                self.functions[x.__code__.co_filename].append(x)
            elif type(x) is cache_type and str(x.__module__).startswith("fxproof."):
                self.caches.append(x)

    def forget(self) -> None:
        """A result cached by the real code would hide a mutant."""
        for cache in self.caches:
            cache.cache_clear()

    @contextmanager
    def installed(self, file: str, source: str) -> Iterator[None]:
        path = self.package / file
        old, new = _functions_in(path.read_text(), str(path)), _functions_in(source, str(path))
        changed = {code: new.get(key, code) for key, code in old.items()}
        originals = {function: function.__code__ for function in self.functions[str(path)]}
        for function, code in originals.items():
            function.__code__ = changed[code]
        try:
            yield
        finally:
            for function, code in originals.items():
                function.__code__ = code

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.excinfo is not None:
            self.failed, call.excinfo = True, None  # formatting a traceback costs more than most tests

    def passes(self, test: str) -> bool:
        self.failed = False
        runtestprotocol(self.items[test], log=False)
        return not self.failed

    def survey(self, tests: list[str], probed: dict[str, str]) -> Iterator[dict[str, Any]]:
        """Each test's CPU time and the probes that it sets off."""
        seen: tuple[set[str], set[str]] = set(), set()

        def probe(name: str, value: Any) -> Any:
            if value is True or value is False or value is None or type(value) in (int, str, list, tuple, dict, set):
                seen[bool(value)].add(name)
            else:  # asking a symbolic value for its truth would add a guard
                seen[False].add(name)
                seen[True].add(name)
            return value

        setattr(builtins, PROBE, probe)
        with ExitStack() as stack:
            for file, source in probed.items():
                stack.enter_context(self.installed(file, source))
            for test in tests:
                self.forget()
                start = time.process_time()
                passed = self.passes(test)
                probes = [name + outcome for outcome, names in zip("-+", seen) for name in names]
                yield dict(test=test, seconds=time.process_time() - start, probes=probes, passed=passed)
                for names in seen:
                    names.clear()

    def passing(self, tests: dict[str, float], cap: float, change: tuple[str, str] | None) -> Iterator[str]:
        """Yields each test before it runs, and FINISHED at the end unless the last one failed, hung or crashed."""
        start = time.process_time()
        self.forget()
        with self.installed(*change) if change else nullcontext():
            for test, usual in tests.items():
                if time.process_time() - start > cap:
                    break
                yield test
                signal.setitimer(signal.ITIMER_PROF, 2 + 3 * usual)
                if not self.passes(test):
                    return
        yield FINISHED


class Worker:
    """A fork of the runner. It serves a few requests, since a fork costs more than most tests."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.left = runner, 0
        self.process: BaseProcess | None = None
        self.seconds = 0.0  # of CPU, for the last request

    def ask(self, method: str, *args: Any) -> Iterator[Any]:
        """What a method of the runner yields, until it ends or the process dies."""
        if not self.left:
            self.stop()
            self.pipe, theirs = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("fork").Process(target=self._serve, args=(theirs,))
            self.process.start()
            theirs.close()
            self.left = REQUESTS_PER_FORK
        self.left -= 1
        self.pipe.send((method, args))
        try:
            while not isinstance(answer := self.pipe.recv(), float):
                yield answer
            self.seconds = answer
        except EOFError:
            self.stop()

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
        self.process, self.left = None, 0

    def _serve(self, pipe: Connection) -> None:
        self.pipe.close()
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
        with open("tests.log", "w") as output:
            for stream in (1, 2):
                os.dup2(output.fileno(), stream)
        while True:
            method, args = pipe.recv()
            start = time.process_time()
            for answer in getattr(self.runner, method)(*args):
                pipe.send(answer)
            pipe.send(time.process_time() - start)
