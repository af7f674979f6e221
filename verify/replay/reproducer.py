"""Writes a counterexample as a pytest file that needs only torch."""

from __future__ import annotations

import base64
import keyword
import math
import operator
import re
import textwrap
import zlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx

from fxproof.verify.replay._torch import storage_id
from fxproof.verify.replay.observation import Difference

_LISTED = 64  # elements; a longer storage is written as compressed bytes

_HEAD = '''"""A rewrite that fxproof refuted. The test fails while `before` and `after` differ."""

import base64
import math
import operator
import zlib
from math import inf, nan
from types import SimpleNamespace

import torch
from torch import device


def unpack(text, dtype):
    return torch.frombuffer(bytearray(zlib.decompress(base64.b64decode(text))), dtype=dtype).clone()
'''
_TEST = '''

def run(side):
    """The inputs as the side leaves them, then its outputs."""
    inputs = make_inputs()
    torch.manual_seed(0)
    return [*inputs, *flatten(side(*inputs))], torch.get_rng_state()


def flatten(value):
    return [leaf for part in value for leaf in flatten(part)] if isinstance(value, (tuple, list)) else [value]


def sharing(values):
    storages = [x.untyped_storage().data_ptr() if torch.is_tensor(x) and x.numel() else object() for x in values]
    return [storages.index(storage) for storage in storages]


def test_rewrite():
    (want, want_generator), (got, got_generator) = run(before), run(after)
    assert len(got) == len(want)
    for new, old in zip(got, want):
        assert type(new) is type(old)
        if old is not None:
            torch.testing.assert_close(new, old, rtol=0, atol=0, equal_nan=True)
    assert sharing(got) == sharing(want)
    assert torch.equal(got_generator, want_generator)
'''
_EACH_TENSOR = "    for new, old in zip(got, want):\n        if torch.is_tensor(old):\n            assert {}\n"


def reproducer(
    before: fx.GraphModule, after: fx.GraphModule, args: Sequence[Any], names: Sequence[str], found: Difference
) -> str:
    checks = ""
    if found.kind == "stride":
        checks = _EACH_TENSOR.format("all(n <= 1 or a == b for n, a, b in zip(old.shape, new.stride(), old.stride()))")
    elif found.faint and found.rounding:
        checks = _EACH_TENSOR.format("torch.equal(new[old == 0].signbit(), old[old == 0].signbit())")
    finding = "".join(f"# {line}\n" for line in textwrap.wrap(str(found), 110))
    sides = _function("before", before) + _function("after", after)
    return f"{_HEAD}{sides}\n\n{finding}{_inputs(args, names)}{_TEST}{checks}"


def _function(name: str, gm: fx.GraphModule) -> str:
    """The graph as a plain function. What it holds is rebuilt at each call, under the name `self`."""
    lines, helpers = [], ""
    targets = dict.fromkeys(str(node.target) for node in gm.graph.nodes if node.op == "get_attr")
    for k, target in enumerate(targets):
        value = operator.attrgetter(target)(gm)
        if isinstance(value, fx.GraphModule):
            helpers += _function(f"{name}_{k}", value)
        parts = target.split(".")
        for depth in range(len(parts) - 1):
            lines.append(f"{_path(parts[: depth + 1])} = SimpleNamespace()")
        lines.append(f"{_path(parts)} = {f'{name}_{k}' if isinstance(value, fx.GraphModule) else _value(value)}")
    lines = list(dict.fromkeys(["self = SimpleNamespace()", *lines])) if lines else []
    graph = fx.Graph()
    graph.output(graph.graph_copy(gm.graph, {}))
    for node in graph.nodes:
        node.type = None
    code = graph.python_code("self").src
    head, _, body = code[code.index("def forward(") :].partition("\n")
    head = re.sub(r"def forward\(self(, )?", f"def {name}(", head)
    body = re.sub(r";  \w+( = \w+)* = None$", "", body.rstrip(), flags=re.MULTILINE)
    body = re.sub(r"(?<![\w.])(math|_operator)_(\w+)\(", lambda call: f"{call[1].lstrip('_')}.{call[2]}(", body)
    return f"{helpers}\n\n{head}\n" + "".join(f"    {line}\n" for line in lines) + f"{body}\n"


def _path(parts: Sequence[str]) -> str:
    return "self" + "".join(f".{part}" if part.isidentifier() else f".__dict__[{part!r}]" for part in parts)


def _inputs(args: Sequence[Any], names: Sequence[str]) -> str:
    lines, variables = [], []
    storages: dict[int, str] = {}
    for k, (name, x) in enumerate(zip(names, args)):
        plain = name.isidentifier() and not keyword.iskeyword(name) and name not in ("torch", "unpack", "inf", "nan")
        variables.append(name if plain else f"input{k}")
        if not isinstance(x, Tensor):
            lines.append(f"{variables[-1]} = {x!r}")
            continue
        if (key := storage_id(x)) not in storages:
            storages[key] = f"storage{len(storages)}"
            lines.append(f"{storages[key]} = {_storage(x)}")
        lines.append(f"{variables[-1]} = {_view(x, f'{storages[key]}.view({x.dtype})')}")
    body = "".join(f"    {line}\n" for line in lines)
    return f"def make_inputs():\n{body}    return [{', '.join(variables)}]\n"


def _value(x: Any) -> str:
    return _view(x, _storage(x)) if isinstance(x, Tensor) else repr(x)


def _view(x: Tensor, storage: str) -> str:
    return f"{storage}.as_strided({tuple(x.shape)}, {x.stride()}, {x.storage_offset()})"


def _storage(x: Tensor) -> str:
    whole = torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage()).cpu()
    moved = "" if x.is_cpu else f".to({str(x.device)!r})"
    if whole.numel() <= _LISTED and not whole.is_complex():
        return f"torch.tensor([{', '.join(map(_number, whole.tolist()))}], dtype={x.dtype}){moved}"
    text = base64.b64encode(zlib.compress(whole.view(torch.uint8).numpy().tobytes())).decode()
    return f"unpack({text!r}, {x.dtype}){moved}"


def _number(x: float) -> str:
    return "-nan" if x != x and math.copysign(1, x) < 0 else repr(x)
