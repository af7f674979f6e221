"""The audit's record, and its JSON form. Plain data, so that reading it needs no torch.

Stored records must open in every later release: add fields with defaults, and never rename one or change its meaning.
"""

from __future__ import annotations

import json
import os
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from fxproof.harness.files import write_whole

FORMAT, VERSION = "fxproof-audit", 1
APPLIED, FALSE_AS_TRACED = "applied", "false at the traced sizes"


class BadInput(ValueError):
    """The message is one line that names the cause."""


@dataclass
class Node:
    name: str
    op: str
    args: str = ""
    value: str = ""  # dtype and sizes, or the number that it computes
    inputs: list[str] = field(default_factory=list)
    file: str = ""
    line: int = 0
    module: str = ""
    facts: list[str] = field(default_factory=list)
    removed: bool = False

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""

    def __str__(self) -> str:
        return f"{self.name}{self.value and ': '}{self.value} = {self.op}({self.args})"


@dataclass
class Remark:
    pass_name: str
    node: str
    outcome: str
    reason: str = ""
    part: str = ""
    witness: str = ""
    condition: str = ""  # under which it would fold
    unlock: str = ""
    unlock_at: str = ""
    before: list[Node] = field(default_factory=list)
    after: list[Node] = field(default_factory=list)
    obligation: int | None = None  # a position in the graph's `obligations`


@dataclass
class Obligation:
    text: str
    smtlib: str


@dataclass
class Symbol:
    name: str
    means: str
    bound_by: str = ""
    traced: int | None = None
    lowest: int | None = None
    highest: int | None = None


@dataclass
class Graph:
    name: str
    contract: str = ""
    test: str = ""
    nodes_before: int = 0
    nodes_after: int = 0
    nodes: list[Node] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    obligations: list[Obligation] = field(default_factory=list)
    symbols: list[Symbol] = field(default_factory=list)
    premises: list[str] = field(default_factory=list)

    @cached_property
    def named(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}


@dataclass
class Record:
    target: str = ""
    failure: str = ""  # how the script ended, if it did not succeed
    graphs: list[Graph] = field(default_factory=list)
    sources: dict[str, dict[str, str]] = field(default_factory=dict)  # file -> line number -> text

    def code(self, node: Node) -> str:
        return self.sources.get(node.file, {}).get(str(node.line), "").strip()

    def add(self, other: Record) -> None:
        self.graphs += other.graphs
        for file, lines in other.sources.items():
            self.sources.setdefault(file, {}).update(lines)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **_plain(self)}

    @staticmethod
    def from_json(data: Any) -> Record:
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise BadInput("it is not an fxproof audit")
        if (version := _typed(int, data.get("version"), "version")) > VERSION:
            raise BadInput(f"it has format version {version}, and this fxproof reads up to {VERSION}; upgrade fxproof")
        record: Record = _typed(Record, data, "record")
        for graph in record.graphs:
            for remark in graph.remarks:
                has_obligation = remark.obligation is None or 0 <= remark.obligation < len(graph.obligations)
                if remark.node not in graph.named or not has_obligation:
                    raise BadInput(f"the remark on {remark.node!r} names a node or an obligation that its graph lacks")
        if not all(number.isdecimal() for lines in record.sources.values() for number in lines):
            raise BadInput("record.sources has a line number that is not a number")
        return record

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), json.dumps(self.to_json(), separators=(",", ":")) + "\n")

    @staticmethod
    def load(path: str | Path) -> Record:
        try:
            return Record.from_json(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from error
        except BadInput as error:
            raise BadInput(f"cannot read {path}: {error}") from error
        except (ValueError, RecursionError) as error:
            raise BadInput(f"cannot read {path}: it is cut short or is not JSON ({error})") from error


def check_writable(path: Path, *, as_record: bool = False) -> None:
    """Asked before a long run, and so that a record never takes the place of a file of another kind."""
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {path}: it is a folder, or its folder is missing or read-only")
    if as_record and path.is_file():
        with path.open("rb") as file:
            if (start := file.read(200)) and FORMAT.encode() not in start:
                raise BadInput(f"will not overwrite {path}, which is not an fxproof audit")


@cache
def _schema(kind: Any) -> dict[str, tuple[Any, Any]]:
    """Each field's type and default."""
    types = get_type_hints(kind)
    return {
        f.name: (types[f.name], f.default_factory() if callable(f.default_factory) else f.default) for f in fields(kind)
    }


def _plain(x: Any) -> Any:
    """A field at its default is left out."""
    if isinstance(x, list):
        return [*map(_plain, x)]
    kind: Any = type(x)
    if is_dataclass(x):
        return {name: _plain(y) for name, (_, default) in _schema(kind).items() if (y := getattr(x, name)) != default}
    return x


def _typed(kind: Any, x: Any, where: str) -> Any:
    """Fields that this release does not know are ignored."""
    if type(x) is kind or (isinstance(kind, UnionType) and type(x) in get_args(kind)):
        return x
    if type(x) is list and get_origin(kind) is list:
        return [_typed(kind.__args__[0], y, f"{where}[{k}]") for k, y in enumerate(x)]
    if type(x) is dict and get_origin(kind) is dict:
        return {key: _typed(kind.__args__[1], y, f"{where}[{key!r}]") for key, y in x.items()}
    if type(x) is dict and hasattr(kind, "__dataclass_fields__"):
        wanted = ((name, of) for name, (of, default) in _schema(kind).items() if name in x or default is MISSING)
        return kind(**{name: _typed(of, x.get(name), f"{where}.{name}") for name, of in wanted})
    raise BadInput(f"{where} is missing or has the wrong type")
