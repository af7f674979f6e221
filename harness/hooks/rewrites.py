"""One change by one pass, with the setting in which it must be judged."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from torch.fx.experimental.symbolic_shapes import ShapeEnv

from fxproof.harness.hooks.recording import Recording
from fxproof.verify import Contract


class Stage(StrEnum):
    """Where in Inductor a pass runs."""

    PRE_GRAD = "pre_grad"
    JOINT = "joint_graph"
    FREEZING = "freezing"
    POST_GRAD = "post_grad"


AFTER_AOT = (Stage.JOINT, Stage.FREEZING, Stage.POST_GRAD)


@dataclass(frozen=True)
class Rewrite:
    pass_name: str
    before: Recording
    after: Recording
    stage: Stage | None = None  # None outside Inductor
    guards: tuple[Any, ...] = ()  # those that the pass added to the ShapeEnv
    contract: Contract = Contract.VALUE
    own: bool = False  # made by fxproof's passes, which get no allowance for rounding
    guarded: bool = False  # the verdict decides whether it takes effect


def shape_env_in(recording: Recording) -> ShapeEnv | None:
    for state in recording.states:
        value = state.meta.get("val", state.meta.get("example_value"))
        holder = getattr(value, "fake_mode", None) or getattr(value, "node", None)
        if env := getattr(holder, "shape_env", None):
            return env
    return None


def guards_of(recording: Recording) -> tuple[Any, ...]:
    """The guards that the graph's ShapeEnv has now."""
    env = shape_env_in(recording)
    return tuple(guard.expr for guard in env.guards) if env else ()
