"""`Lockstep`, with the CPU for a device and an op that goes wrong on every second call, which is the device's."""

from itertools import count, islice

import pytest
import torch

from fxproof.corpus.kernels import Lockstep, Variant, variants
from fxproof.corpus.programs.arguments import DTYPES
from fxproof.corpus.programs.program import LAYOUTS
from fxproof.corpus.subjects import CPU


@pytest.fixture
def fault_of():
    library = torch.library.Library("lockstep_test", "FRAGMENT")
    library.define("twice(Tensor x) -> Tensor")

    def run(on_device, variant):
        calls = count()
        library.impl("twice", lambda x: on_device(x) if next(calls) % 2 else x * 2, "CPU")
        x = torch.arange(6.0).view(2, 3)
        with (lockstep := Lockstep(CPU, lambda op: None, folds=True, variant=variant)):
            assert torch.equal(torch.ops.lockstep_test.twice(x), x * 2)
        return lockstep.fault

    yield run
    library._destroy()


def test_an_op_is_tried_in_another_layout(fault_of):
    fault = fault_of(lambda x: x.as_strided(x.shape, (3, 1)) * 2, Variant(torch.float32, "transposed"))
    assert (fault.op, fault.kind, "transposed" in fault.summary) == ("lockstep_test.twice.default", "value", True)


def test_an_op_is_tried_in_another_dtype(fault_of):
    fault = fault_of(lambda x: x * 2 + (x.dtype == torch.int16), Variant(torch.int16, "contiguous"))
    assert "torch.int16" in fault.summary


def test_a_device_may_lack_a_dtype_that_no_graph_asks_for(fault_of):
    def floats_only(x):
        assert x.is_floating_point()
        return x * 2

    assert fault_of(floats_only, Variant(torch.int16, "contiguous")) is None


def test_variants_cover_every_dtype_and_layout():
    dtypes, layouts = zip(*islice(variants(DTYPES, 0), len(DTYPES)))
    assert (set(dtypes), set(layouts)) == (set(DTYPES), set(LAYOUTS))
