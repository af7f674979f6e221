"""Saves the ATen calls that torch's OpInfo samples make, forward and backward: opinfo_calls.py FILE NAME...

It runs in a process of its own, since importing OpInfo changes settings of torch and of Hypothesis.
"""

import itertools
import sys
from collections import Counter

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

SAMPLES, CALLS = 4, 6  # for each OpInfo and dtype, and for each op and dtype


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.counts = [], Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if torch.is_tensor(x)]
        is_plain = all(x.layout is torch.strided and x.numel() < 2000 and not x.is_complex() for x in tensors)
        if (
            is_plain
            and op.namespace == "aten"
            and self.counts[key := (op, tensors[0].dtype if tensors else None)] < CALLS
        ):
            self.counts[key] += 1
            self.calls.append(
                (str(op), *tree_map_only(torch.Tensor, lambda x: x.detach().clone(), (args, kwargs or {})))
            )
        return op(*args, **(kwargs or {}))


def record(names):
    recorder = Recorder()
    for info in (info for info in op_db if info.name.rpartition(".")[2] in names):
        for dtype in (x for x in (torch.float32, torch.int32) if x in info.supported_dtypes("cpu")):
            needs_gradient = dtype.is_floating_point and info.supports_autograd
            for sample in itertools.islice(info.sample_inputs_func(info, "cpu", dtype, needs_gradient), SAMPLES):
                with recorder:
                    first, *_ = [*tree_leaves(info.op(sample.input, *sample.args, **sample.kwargs)), None]
                    if torch.is_tensor(first) and first.requires_grad and first.is_floating_point():
                        first.backward(torch.ones_like(first))
    return recorder.calls


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.save(record(set(sys.argv[2:])), sys.argv[1], pickle_protocol=4)  # which memory formats need
