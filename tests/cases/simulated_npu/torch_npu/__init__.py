"""Stands in for torch_npu: a PrivateUse1 device named npu, whose kernels are the CPU's on the same memory.

Put the parent folder on PYTHONPATH of a process of its own: a back end cannot be unregistered.
`FAULTS` maps an op to the kernel that replaces it. SIMULATED_NPU_COUNT and SIMULATED_NPU_SATURATES describe the host.
"""

import ctypes
import functools
import os
from types import ModuleType, SimpleNamespace

import torch
from torch.fx.node import map_aggregate
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

__version__ = "simulated"
FAULTS = {}

aten = torch.ops.aten
_COUNT = int(os.environ.get("SIMULATED_NPU_COUNT", "1"))
_CPU, _CPU_KEY = torch.device("cpu"), torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_DLPACK_EXTENSION_DEVICE = 12

npu = ModuleType("torch_npu.npu")
vars(npu).update(
    is_available=lambda: _COUNT > 0,
    is_initialized=lambda: True,
    device_count=lambda: _COUNT,
    current_device=lambda: 0,
    get_device_name=lambda index: f"simulated {os.environ.get('ASCEND_RT_VISIBLE_DEVICES')}",
    synchronize=lambda device=None: None,
    _is_in_bad_fork=lambda: False,
    manual_seed_all=lambda seed: None,
    get_rng_state=lambda device=None: torch.get_rng_state(),
    set_rng_state=lambda state, device=None: torch.set_rng_state(state),
    conv=SimpleNamespace(allow_hf32=True),
    utils=SimpleNamespace(
        is_support_inf_nan=lambda: "SIMULATED_NPU_SATURATES" not in os.environ,
        get_cann_version=lambda module: f"simulated {module}",
    ),
)
_setup_privateuseone_for_python_backend("npu", npu)


class _Generator(torch.Generator):
    """A Python back end cannot make generators, and this one draws from the CPU's."""

    def __new__(cls, device="cpu"):
        return super().__new__(cls, "cpu")


torch.Generator = _Generator


def _on_npu(x):
    """The same memory, relabelled through DLPack."""
    if not isinstance(x, torch.Tensor):
        return x
    storage = x.untyped_storage()
    whole = x.as_strided([storage.nbytes() // x.element_size()], [1], 0) if storage.nbytes() else x.new_empty(1)
    capsule = torch.utils.dlpack.to_dlpack(whole)
    pointer = ctypes.pythonapi.PyCapsule_GetPointer
    pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    device_type = pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
    ctypes.c_int.from_address(device_type).value = _DLPACK_EXTENSION_DEVICE
    return _metadata_op(aten.as_strided.default, torch.from_dlpack(capsule), x.shape, x.stride(), x.storage_offset())


def _on_cpu(x):
    if isinstance(x, torch.device):
        return _CPU
    if not isinstance(x, torch.Tensor) or x.device.type != "npu":
        return x
    storage = x.untyped_storage()
    twin = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), _CPU, storage.nbytes())
    return torch.empty(0, dtype=x.dtype).set_(twin, x.storage_offset(), x.shape, x.stride())


def _cloned(storage, clone=torch.UntypedStorage.clone):
    """A Python back end has no allocator either."""
    if storage.device.type != "npu":
        return clone(storage)
    twin = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), _CPU, storage.nbytes())
    return _on_npu(torch.empty(0, dtype=torch.uint8).set_(clone(twin))).untyped_storage()


torch.UntypedStorage.clone = _cloned


def _metadata_op(op, *args, **kwargs):
    return op.redispatch(_CPU_KEY, *args, **kwargs)


def _kernel(op, *args, **kwargs):
    cpu_args, cpu_kwargs = map_aggregate((args, kwargs), _on_cpu)
    result = FAULTS.get(op, op)(*cpu_args, **cpu_kwargs)
    if op._schema.is_mutable:
        return args[0]
    return result if kwargs.get("device") == _CPU else map_aggregate(result, _on_npu)


_library = torch.library.Library("aten", "IMPL")
_METADATA_OPS = {"as_strided", "view", "_reshape_alias", "unfold", "set_.source_Storage_storage_offset"}
for _name in (name[6:] for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")):
    _packet, _, _overload = _name.partition(".")
    _op = getattr(getattr(aten, _packet), _overload or "default")
    if _name in _METADATA_OPS:
        _library.impl(_name, functools.partial(_metadata_op, _op), "PrivateUse1")
    elif not (
        _op.is_view
        or torch.Tag.inplace_view in _op.tags
        or _name == "_unsafe_view"
        or any(argument.is_out for argument in _op._schema.arguments)
        or _op.has_kernel_for_dispatch_key("CompositeImplicitAutograd")
    ):
        _library.impl(_name, functools.partial(_kernel, _op), "PrivateUse1")
