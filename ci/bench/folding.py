"""What the passes remove and how long they take, beside torch_npu's, and how the time grows with the graph.

Inference graphs at Inductor's post-grad hook, with dynamic sizes. Times are CPU time, with nothing proved beforehand.
A kernel is a call that fills new storage, or writes to old, when the graph is run op by op.
"""

import operator
import tracemalloc
from typing import Any

import torch
from _table import chosen, cpu_seconds, headline, print_table
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.corpus import torch_npu
from fxproof.corpus.capture import Captured, post_grad_graph
from fxproof.corpus.models import MODELS
from fxproof.passes import optimize, pass_names
from fxproof.verify.snapshots import snapshot

DEEP = ("Llama", 24)
SCALES = (2_000, 20_000)


def storages(value: Any) -> set[int]:
    found: list[Any] = []
    fx.node.map_aggregate(value, found.append)
    return {x.untyped_storage().data_ptr() for x in found if isinstance(x, torch.Tensor)}


def nodes_and_kernels(gm: fx.GraphModule, inputs: list[Any]) -> tuple[int, int]:
    run = fx.Interpreter(gm, garbage_collect_values=False)
    run.run(*inputs)
    calls = [node for node in gm.graph.nodes if node.op == "call_function"]
    fresh = (storages(run.env[x]) - storages([run.env[y] for y in x.all_input_nodes]) for x in calls)
    return len(calls), sum(bool(new) and x.target is not operator.getitem for x, new in zip(calls, fresh))


def race(name: str, layers: int) -> list[Any]:
    model, inputs = MODELS[name](layers)
    captured: Captured = post_grad_graph(model, inputs(5, 11))
    before = nodes_and_kernels(*captured)
    row: list[Any] = [name, layers, *before]
    for run in (optimize, lambda gm: torch_npu.run_post(gm.graph)):  # theirs last: it may add guards
        gm = snapshot(captured.gm)
        ms = round(1000 * cpu_seconds(run, gm))
        row += [*(a - b for a, b in zip(before, nodes_and_kernels(gm, captured.inputs))), ms]
    return row


def summarise(rows: list[list[Any]]) -> None:
    peer, shallow = "torch_npu's passes, unproved", [row for row in rows if row[1] != DEEP[1]]
    ours, theirs = (" and ".join(str(sum(row[k] for row in shallow)) for k in side) for side in ((4, 5), (7, 8)))
    headline(f"Nodes and kernels removed from {len(shallow)} models", ours, peer, theirs)
    for name, layers, _, _, gone, _, ms, their_gone, _, their_ms in rows[len(shallow) :]:
        ours, theirs = f"{ms / gone:.2f} ms", f"{their_ms / their_gone:.2f} ms"
        headline(f"Time per node removed, {layers}-layer {name}", ours, peer, theirs)


def layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    rows = x.view(-1, x.shape[2]).clone()
    hidden = (rows @ weight).view(x.shape).relu().view(-1, x.shape[2])
    return x + (hidden * 1 + rows @ weight).view(x.shape)[: x.shape[0]]


def stacked(nodes: int) -> fx.GraphModule:
    """One traced layer, copied until the graph has this many nodes."""
    gm = make_fx(layer, tracing_mode="symbolic")(torch.ones(3, 5, 8), torch.ones(8, 8))
    x, weight, *body, output = gm.graph.nodes
    with gm.graph.inserting_before(output):
        for _ in range(nodes // len(body) - 1):
            twins = {x: output.args[0], weight: weight}
            for node in body:
                twins[node] = gm.graph.node_copy(node, twins.__getitem__)
            output.args = (twins[body[-1]],)
    return gm


def scaling(nodes: int) -> list[object]:
    gm = stacked(nodes)
    before, taken = len(gm.graph.nodes), cpu_seconds(optimize, gm)
    again = stacked(nodes)
    tracemalloc.start()
    optimize(again)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [before, before - len(gm.graph.nodes), f"{taken:.2f}", round(peak / 1e6)]


if __name__ == "__main__":
    names = chosen(MODELS, __doc__)
    pass_names(), torch_npu.passes()  # so that neither side is billed for its imports
    races = [(name, 2) for name in names] + [DEEP] * (DEEP[0] in names)
    sides = [f"{who}: {what}" for who in ("fxproof", "torch_npu") for what in ("nodes gone", "kernels gone", "ms")]
    with torch.no_grad():
        rows = [race(*entry) for entry in races]
    print_table(["model", "layers", "nodes", "kernels", *sides], rows)
    summarise(rows)
    print()
    print_table(["nodes", "nodes gone", "seconds", "peak Python memory, MB"], map(scaling, SCALES))
