"""What the tests of the passes share."""

import torch
from pair import differ
from torch.fx.experimental.proxy_tensor import make_fx

from fxproof.passes import optimize
from fxproof.verify.shapes.shape_env import shape_env_of

aten, prims = torch.ops.aten, torch.ops.prims
KINDS = {"f": torch.float32, "d": torch.float64, "i": torch.int64, "c": torch.int8, "u": torch.uint8}


def tensors(spec, n=5, m=7):
    """Arguments from words such as `f:n,1,m`: a dtype's letter, `b` for masks or `p` for positions below n, and sizes."""
    generator, made = torch.Generator().manual_seed(0), []
    for word in spec.split():
        kind, _, sizes = word.partition(":")
        shape = eval(f"[{sizes}]", {"n": n, "m": m})
        values = torch.randn(shape, generator=generator) * 3
        exact = {"b": values > 0, "p": values.long().abs() % n}
        made.append(exact[kind] if kind in exact else (values if kind in "fd" else values.long()).to(KINDS[kind]))
    return tuple(made)


def trace(fn, spec, mode="symbolic"):
    return make_fx(lambda *args: fn(*args), tracing_mode=mode)(*tensors(spec))


def count(gm, packet):
    return sum(getattr(node.target, "overloadpacket", node.target) is packet for node in gm.graph.nodes)


def iota(length, start=0, step=1):
    return prims.iota(length, start=start, step=step, dtype=torch.int64, device="cpu", requires_grad=False)


def cast(x, dtype):
    return prims.convert_element_type(x, dtype)


def folded(fn, spec, passes=None, **options):
    """Optimises `fn` on symbolic sizes, and checks that nothing raised, no guard came, and the result is the same."""
    gm = trace(fn, spec)
    guards = len(shape_env_of(gm).guards)
    audit = optimize(gm, passes, **options)
    assert [remark.verdict.reason for remark in audit.errors] == []
    assert len(shape_env_of(gm).guards) == guards
    gm.graph.lint()
    if options.get("contract") != "fast":
        assert differ(fn, gm, tensors(spec)) is None
        assert differ(fn, gm, tensors(spec, 6, 9)) is None
    return gm, audit
