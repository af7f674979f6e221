"""Where in the user's code a node comes from."""

import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import fx

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = str(Path(torch.__file__).parent)


def frames(node: fx.Node) -> list[tuple[str, int]]:
    """Outermost first. Export makes up a frame for the nodes that it adds."""
    found = _FRAME.findall(node.meta.get("stack_trace") or "")
    return [(file, int(line)) for file, line in found if not file.startswith("torch/fx/")]


def source_line(nodes: Iterable[fx.Node]) -> str:
    """`file:line` of the user's code behind the first of these nodes that records it."""
    for stack in filter(None, map(frames, nodes)):
        own = [frame for frame in stack if not frame[0].startswith(_TORCH)]
        return "{}:{}".format(*(own or stack)[-1])
    return ""


def modules(node: fx.Node) -> dict[str, tuple[str, Any]]:
    return node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}


@lru_cache(maxsize=1024)
def short_path(file: str) -> str:
    """From the package's root for a library, else from the working folder, so that records compare across machines."""
    path = Path(file)
    libraries = [root for root in sys.path if Path(root).name in ("site-packages", "dist-packages")]
    roots = [root for root in (*libraries, str(Path.cwd()), *sys.path[:1]) if path.is_relative_to(root)]
    return path.relative_to(roots[0]).as_posix() if roots else file
