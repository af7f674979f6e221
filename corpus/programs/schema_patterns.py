"""Patterns made from an op's schema, for rules on ops that no written pattern holds."""

from collections.abc import Sequence

from fxproof.corpus._torch import Parameter, parameters
from fxproof.corpus.programs import surroundings as ops
from fxproof.corpus.programs.builder import Builder, Misfit, Value, listed
from fxproof.corpus.programs.patterns import Pattern


def calling(op_names: Sequence[str], pass_name: str) -> Pattern:
    """Calls ops such as "aten.neg.default": on any value, on another op's result, or on each other's."""

    def write(b: Builder) -> Value:
        x = b.tensor()
        if b.one_in(3):
            x = ops.any_op(b, x)
        for _ in range(b.pick(1, 2)):
            x = _call(b, b.pick(*op_names), x)
        return x

    return Pattern(write, (pass_name,))


def _call(b: Builder, op_name: str, x: Value) -> Value:
    arguments: list[str] = []
    operand: Value | None = x
    for parameter in parameters(op_name):
        if parameter.kind == "Tensor" and operand:
            arguments.append(str(operand) if not arguments else f"{parameter.name}={operand}")
            operand = None
        elif not parameter.has_default or b.one_in(3):
            arguments.append(f"{parameter.name}={_argument(b, parameter, x)}")
    result = b.let(f"torch.ops.{op_name}({', '.join(arguments)})")
    return b.attempt(lambda: b.adopt(result)) or b.emit(f"{result}[0]")


def _argument(b: Builder, parameter: Parameter, x: Value) -> object:
    match parameter.kind:
        case "Tensor":
            return b.pick(x, b.like(x), b.constant(x, b.pick("0", "1")), b.mask(x))
        case "List[Tensor]":
            return [x, b.like(x, exactly=True)][: b.pick(2, 1)]
        case "number" | "float":
            return b.scalar(x.dtype)
        case "int" | "SymInt":
            return b.pick(0, 1, -1, 2, *x.sizes[:2])
        case "List[int]":
            dims = b.shuffled(range(x.rank))
            return listed(b.pick(dims[:1], dims, x.sizes, [-1], [0, 0], [1] * x.rank))
        case "bool":
            return b.pick(False, True)
        case "ScalarType":
            return b.pick(x.dtype, b.dtype())
    raise Misfit(f"cannot draw a {parameter.kind}")
