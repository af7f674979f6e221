"""Finds the sample for an op, and gives pointwise ops theirs from their schemas."""

import torch
from op_draws import DTYPES, FLOATS, INTEGERS

from fxproof.verify.ops.effects import out_of_place
from fxproof.verify.ops.views import strided

_BY_NAME = {}


def samples(names):
    """A name stands for all of an op's overloads unless it names one, and for its in-place and `_copy` forms."""

    def register(sample):
        _BY_NAME.update(dict.fromkeys(names.split(), sample))
        return sample

    return register


def sampler(op):
    """None when there is none."""
    if not hasattr(op, "_schema"):
        return _BY_NAME.get("as_strided" if op is strided else f"python.{op.__name__}")
    name, overload = op._opname, op._overloadname
    names = [name, name.removesuffix("_"), name.removesuffix("_copy"), name.replace("__i", "__")]
    keys = [key for name in names for key in (f"{op.namespace}.{name}", f"{name}.{overload}", name)]
    found = next((_BY_NAME[key] for key in keys if key in _BY_NAME), None)
    return found or (pointwise if torch.Tag.pointwise in (out_of_place(op) or op).tags else None)


def arguments(draw, op):
    """The arguments that this overload takes, of those that the sample gives by position and then by name."""
    args = list(sampler(op)(draw, op))
    if not hasattr(op, "_schema"):
        return args, {}
    named = args.pop() if args and isinstance(args[-1], dict) else {}
    args = args[: sum(not a.kwarg_only for a in op._schema.arguments)]
    return args, {a.name: named[a.name] for a in op._schema.arguments[len(args) :] if a.name in named}


def pointwise(d, op):
    shape, name, named = d.shape(), op._opname, {}
    # The vector kernels give NaN where the scalar ones do not: for `gelu(inf)`, and when a quotient overflows.
    d.finite |= name.startswith("gelu")
    d.small_floats = name.startswith(("fmod", "remainder", "floor_divide")) or op._overloadname.endswith("_mode")
    usual = (*INTEGERS, torch.bool) if "bitwise" in name or name.startswith("__") else DTYPES
    dtype, mixed = d.dtype(FLOATS if "backward" in name else usual), d.chance(0.35)
    takes_numbers = name.rstrip("_") in ("add", "sub", "mul", "div", "floor_divide", "true_divide")
    for k, a in enumerate(op._schema.arguments):
        kind = str(a.real_type)
        if ("Optional" in kind and d.chance(0.3)) or (a.has_default_value() and "Optional" not in kind and d.flag()):
            continue
        if "Tensor" in kind and not (k and takes_numbers and d.chance(0.3)):
            own = torch.bool if a.name in ("condition", "mask") else d.dtype(usual) if mixed else dtype
            sizes = [] if a.name == "value" else shape if not k and d.chance(0.8) else d.broadcastable(shape)
            named[a.name] = d.tensor(sizes, own)
        elif "str" in kind:
            named[a.name] = d.choice(("none", "tanh") if a.name == "approximate" else ("floor", "trunc"))
        else:
            named[a.name] = {"bool": d.flag, "Optional[float]": lambda: 0.25}.get(kind, d.scalar)()
    required = {a.name: None for a in op._schema.arguments if not a.has_default_value()}
    return (required | named,)
