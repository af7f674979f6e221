"""Plants a fault in the simulated NPU: `neg` keeps the sign."""

import torch
import torch_npu

torch_npu.FAULTS[torch.ops.aten.neg.default] = torch.clone
