"""The private names of torch that the back ends use. Apart from `_torch`, since watching must not load Inductor."""

import fxproof.verify.torch_support  # noqa: F401

# isort: split
from torch import _TorchCompileInductorWrapper as InductorWrapper
from torch._dynamo.backends.debugging import aot_eager, boxed_nop
from torch._inductor import config as inductor_config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_custom_graph_passes

__all__ = ["CustomGraphPass", "InductorWrapper", "aot_eager", "boxed_nop", "get_custom_graph_passes", "inductor_config"]
