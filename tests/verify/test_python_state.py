"""A trace records neither what Python code does to its objects nor what torch takes for granted in tracing it."""

import dataclasses
import functools
from types import SimpleNamespace

import pytest
import torch

from fxproof.verify import validate, validate_pass

X = torch.ones(3)
total = 0


def doubled(x, _):
    return x * 2


@dataclasses.dataclass(slots=True)
class Slotted:
    k: torch.Tensor


CHANGES = {
    "slot": (lambda x, cache: setattr(cache, "k", cache.k + x), Slotted(X)),
    "tag": (lambda x, _: setattr(x, "scale", 3), None),
    "hook": (lambda x, y: y.register_hook(torch.zeros_like), X.clone().requires_grad_()),
    "entry": (lambda x, cache: cache.update(k=cache["k"] + x), {"k": X}),
    "append": (lambda x, past: past[0].append(x), [[]]),
    "attribute": (lambda x, cache: setattr(cache, "k", cache.k + x), SimpleNamespace(k=X)),
    "grad": (lambda x, _: setattr(x, "grad", x * 2), None),
    "requires_grad": (lambda x, y: y.requires_grad_(), X.clone()),
    "data": (lambda x, y: setattr(y, "data", y.clone()), X.clone()),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_to_an_argument_is_not_proved_away(kind):
    change, argument = CHANGES[kind]
    was = repr(argument)
    verdict = validate(lambda x, other: (change(x, other), x * 2)[1], doubled, (X, argument))
    assert not verdict.proved and repr(argument) == was


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total = self.total + x
        return x * 2


@pytest.mark.parametrize(
    "reach",
    [torch.nn.Sequential, lambda m: m.forward, lambda m: lambda x: m(x), lambda m: functools.partial(m)],
    ids=["child", "method", "closure", "partial"],
)
def test_a_rebound_buffer_is_no_proof_and_is_put_back(reach):
    buffer = (module := Counting()).total
    verdict = validate(reach(module), lambda x: x * 2, (X,))
    assert verdict.status == "unknown" and "changes Python state" in verdict.reason
    assert module.total is buffer and not buffer.any()


def test_a_rebound_variable_is_no_proof_and_is_put_back():
    last = None

    def in_closure(x):
        nonlocal last
        last = x
        return x * 2

    def in_module(x):
        global total
        total = total + x
        return x * 2

    for side, name in ((in_closure, "last"), (in_module, "total")):
        assert f"changes Python state in {name}" in validate(side, lambda x: x * 2, (X,)).reason
    assert (last, total) == (None, 0)


def test_state_in_a_class_is_no_proof_and_is_put_back():
    class Shared(torch.nn.Module):
        seen, calls = {}, 0

        def note(self, x):
            self.seen["last"] = x
            type(self).calls += 1

        def forward(self, x):
            self.note(x)
            return x * 2

    assert not validate(Shared(), lambda x: x * 2, (X,)).proved
    assert (Shared.seen, Shared.calls) == ({}, 0)


def test_a_cache_keeps_no_fake_tensor():
    table = functools.cache(lambda: torch.arange(3.0))
    sides = (lambda x: x.clone() * table(), lambda x: x * table())
    assert "fills the cache of table" in validate(*sides, (X,)).reason
    assert type(table()) is torch.Tensor and validate(*sides, (X,)).proved


def test_sides_that_only_read_their_objects_are_proved():
    layer = torch.nn.Linear(3, 3)
    assert validate(lambda x, d: layer(x.clone()) + d["k"], lambda x, d: layer(x) + d["k"], (X, {"k": X + 1})).proved


@pytest.mark.parametrize("read", [torch.Tensor.item, lambda x: x.nonzero().size(0)], ids=["item", "nonzero"])
def test_a_read_is_made_again_after_a_write_to_an_input_that_may_overlap(read):
    def side(pick):
        return lambda x, y: (read(x), y.masked_fill_(y == 7777, 0), read(x))[pick]

    assert not validate(side(2), side(0), (torch.tensor(3), torch.tensor(4))).proved


def test_the_contents_of_a_held_subclass_are_no_constant():
    class Scale(torch.nn.Parameter): ...

    scale = Scale(torch.tensor(2.0), requires_grad=False)
    assert not validate(lambda x: x * scale.tolist(), lambda x: x * 2.0, (X,)).proved


def test_a_quotient_divided_by_a_negative_number_is_not_folded():
    assert not validate(lambda n: 1, lambda n: 1 if (-n // 100000) // -3 == n // 300000 else 2, (30,)).proved
    assert validate(lambda n, m: n // 6 // (m - 1), lambda n, m: n // 2 // 3 // (m - 1), (30, 4)).proved


def test_a_proof_about_an_exported_graph_says_that_it_rests_on_strides():
    class Flatten(torch.nn.Module):
        def forward(self, x):
            return x.clone(memory_format=torch.contiguous_format).view(-1).sin()

    def drop_clone(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)

    verdict = validate_pass(drop_clone, torch.export.export(Flatten(), (torch.ones(3, 4),)).graph_module)
    assert verdict.proved and "the inputs have the example's strides" in verdict.assumed
