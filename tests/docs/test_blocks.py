"""Runs each page's blocks in order, in a copy of `project/`. docs/architecture.md says how to mark a block."""

import doctest
import re
import shutil
from pathlib import Path

import manual
import manual_reader as reader
import pytest
import torch
from manual import ROOT, Block

from fxproof import harness

PACKAGES = Path(harness.__file__).parents[1]
MARKS = {"not-run", "status", "file", "from", "first", "then"}


def commands(block):
    """Each command, with the output that the block shows for it."""
    text = block.text.replace("\\\n", "")
    if block.language == "console":
        before, *parts = re.split(r"^\$ ", text, flags=re.MULTILINE)
        assert parts and not before, f"{block}: a console block starts with `$ `"
        return [part.partition("\n")[::2] for part in parts]
    if block.language == "yaml":
        return [(command, "") for command in re.findall(r"run: (.+)", text)]
    return [(line, "") for line in text.splitlines() if line and block.language == "sh"]


def check_output(block, shown, printed):
    """A page may leave out lines, and `...` stands for any text. The width of pytest's rules is the terminal's."""
    wanted = "...".join(["", *(f"\n{line.strip()}\n" for line in shown.splitlines() if line.strip(". ")), ""])
    real = "".join(f"\n{line.strip()}\n" for line in printed.splitlines())
    wanted, real = (re.sub(r"(={4}| )\1*=*", r"\1", text) for text in (wanted, real))
    is_shown = doctest.OutputChecker().check_output(wanted, real, doctest.ELLIPSIS)
    assert is_shown, f"{block} shows\n{shown}\nbut the output is\n{printed}"


class Reading:
    def __init__(self, folder, interpreter):
        self.folder, self.interpreter, self.printed = folder, interpreter, ""

    def do(self, block, process, *call, status=0):
        got, printed = process.submit(reader.outcome, *call).result()
        self.printed = printed.replace(f"{self.folder}/", "").replace(f"{PACKAGES}/", "")  # pages show relative paths
        assert got == status, f"{block}: {call[1]} ended with {got}\n{self.printed}"

    def command(self, block, *call, status=0):
        with reader.process(self.folder) as process:
            self.do(block, process, *call, status=status)

    def follow(self, block):
        marks, status = block.marks, int(block.marks.get("status", 0))
        assert set(marks) <= MARKS and all(marks.values()), f"{block}: a mark is NAME=VALUE, with a name from {MARKS}"
        if "first" in marks:
            self.command(block, reader.run, marks["first"])
        if "not-run" in marks:
            if block.language == "python":
                compile(block.text, str(block), "exec")
            for command, _ in commands(block):
                self.command(block, reader.parse, command, ROOT)
        elif "from" in marks:
            assert block.text in (ROOT / marks["from"]).read_text(), f"{block} is no longer in {marks['from']}"
        elif "file" in marks:
            (self.folder / marks["file"]).write_text(block.text, encoding="utf-8")
        elif block.language == "python":
            self.do(block, self.interpreter, reader.execute, block)
        elif block.language == "text":
            check_output(block, block.text, self.printed)
        else:
            assert commands(block), f"{block}: give the block a language or a mark, so that it is checked"
            for command, shown in commands(block):
                self.command(block, reader.run, command, status=status)
                check_output(block, shown, self.printed)
        if "then" in marks:
            self.command(block, reader.run, marks["then"], status=status)


def follow(blocks, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project")
    with reader.process(folder) as interpreter:
        reading = Reading(folder, interpreter)
        for block in blocks:
            reading.follow(block)


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the manual shows what torch 2.13 does")
@pytest.mark.parametrize("page", [page for page in manual.PAGES if any(manual.blocks(page))], ids=lambda x: x.name)
def test_a_page_does_what_it_shows(page, tmp_path):
    follow(manual.blocks(page), tmp_path)


@pytest.mark.parametrize(
    ("language", "marks", "text", "complaint"),
    [
        ("python", {}, "assert model is None", "an exception"),
        ("sh", {}, "fxproof prove 'n > 0'", "ended with 1"),
        ("console", {}, "$ fxproof simplify 'n + n - n'\n2*n", "but the output is"),
        ("console", {}, "$ fxproof --version\nfxproof", "but the output is"),
        ("text", {}, "never printed", "but the output is"),
        ("sh", {"not-run": "takes an hour"}, "fxproof fuzz --hours 1", "--hours"),
        ("sh", {"not-run": "takes an hour"}, "pytest --verify-everything", "--verify-everything"),
        ("sh", {"not-run": "takes an hour"}, "ci/no-such-script", "no-such-script"),
        ("sh", {"not-run": ""}, "fxproof fuzz", "NAME=VALUE"),
        ("python", {"from": "verify/verdict.py"}, "class Sentence:", "no longer in"),
        ("", {}, "fxproof audit", "a language or a mark"),
    ],
)
def test_a_wrong_block_is_noticed(language, marks, text, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        follow([Block(ROOT / "README.md", 1, language, marks, text)], tmp_path)
