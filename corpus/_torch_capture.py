"""The private names of torch that capturing graphs needs."""

from torch._dynamo import reset as reset_dynamo
from torch._dynamo.backends.debugging import aot_eager
from torch._functorch import config as functorch_config
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import config as inductor_config
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch.utils._pytree import tree_leaves

__all__ = [
    "aot_eager",
    "compile_fx",
    "compile_fx_inner",
    "functorch_config",
    "inductor_config",
    "make_boxed_func",
    "reset_dynamo",
    "tree_leaves",
]
