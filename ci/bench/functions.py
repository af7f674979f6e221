"""CPU time of each Python function, on a small and a large input.

Those that take a graph are set beside the time that make_fx takes to trace it with symbolic sizes. Nothing is proved
beforehand. `optimize` is in folding.py.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from _table import cpu_seconds, print_table
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.verify import Facts, prove, simplify, validate, validate_pass

LAYERS, DIGITS = (1, 100), (2, 12)
EXAMPLE = (torch.ones(3, 5, 8), torch.ones(8, 8))
aten = torch.ops.aten


def network(layers: int, activation: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    def run(x: Tensor, weight: Tensor) -> Tensor:
        for _ in range(layers):
            x = x + activation(x @ weight).softmax(-1)
        return x

    return run


def dropping(op: Any, most: int | None = None) -> Callable[[fx.Graph], None]:
    def drop(graph: fx.Graph) -> None:
        for node in graph.find_nodes(op="call_function", target=op)[:most]:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)

    return drop


def ask_of_every_tensor(gm: fx.GraphModule) -> str:
    facts = Facts(gm)
    tensors = [node for node in gm.graph.nodes if isinstance(node.meta.get("val"), Tensor)]
    answers = [question(x) for x in tensors for question in (facts.is_contiguous, facts.fits_int32)]
    return f"{sum(map(bool, answers))} of {len(answers)} proved"


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    results: list[Any] = []
    seconds = cpu_seconds(lambda: results.append(call()))
    return results[0], 1000 * seconds


def on_graphs(layers: int) -> Iterator[list[str]]:
    before = network(layers, lambda x: x.clone().relu())
    gm, tracing = timed(lambda: make_fx(before, tracing_mode="symbolic")(*EXAMPLE))
    calls = {
        "`validate`, right": lambda: validate(before, network(layers, torch.relu), EXAMPLE).status,
        "`validate`, wrong": lambda: validate(before, network(layers, torch.abs), EXAMPLE).status,
        "`validate_pass`, right": lambda: validate_pass(dropping(aten.clone.default), gm).status,
        "`validate_pass`, wrong once": lambda: validate_pass(dropping(aten.relu.default, 1), gm).status,
        "`Facts`, two questions a tensor": partial(ask_of_every_tensor, gm),
    }
    for name, call in calls.items():
        answer, ms = timed(call)
        yield [name, f"{len(gm.graph.nodes)} nodes", answer, f"{ms:.0f}", f"{ms / tracing:.2f}"]


def on_integers(digits: int) -> Iterator[list[str]]:
    """An index, split into the digits of a mixed radix and put together again."""
    radices = [f"d{k}" for k in range(digits)]
    places = ["*".join(["1", *radices[:k]]) for k in range(digits + 1)]
    joined = " + ".join(f"i//({place})%{radix}*{place}" for place, radix in zip(places, radices))
    assume = [f"{radix} >= 1" for radix in radices]
    calls = {
        "`prove`": lambda: prove(f"{joined} == i%({places[-1]})", assume).status,
        "`simplify`": lambda: f"{len(joined)} characters to {len(str(simplify(joined, assume)))}",
    }
    for name, call in calls.items():
        answer, ms = timed(call)
        yield [name, f"{digits} digits", answer, f"{ms:.0f}", ""]


if __name__ == "__main__":
    [*on_graphs(2), *on_integers(3)]  # so that no row is billed for imports
    rows = [row for n in DIGITS for row in on_integers(n)] + [row for n in LAYERS for row in on_graphs(n)]
    print_table(["function", "input", "answer", "ms", "to tracing"], sorted(rows, key=lambda row: row[0]))
