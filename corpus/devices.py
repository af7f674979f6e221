"""The devices that a campaign can run on, and how each departs from the CPU."""

import functools
import importlib
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fxproof.corpus.outcomes import Unusable


@dataclass(frozen=True)
class Kind:
    visible_devices: str | None = None  # the variable that pins a process to one device
    launch_blocking: str | None = None  # the variable that makes a kernel's error surface at its launch
    has_float64: bool = True


KINDS = {
    "cpu": Kind(),
    "cuda": Kind("CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING"),
    "npu": Kind("ASCEND_RT_VISIBLE_DEVICES", "ASCEND_LAUNCH_BLOCKING", has_float64=False),
}
_NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")


@dataclass(frozen=True)
class Device:
    name: str
    count: int
    versions: dict[str, str]
    saturates: bool = False  # an overflow gives the largest number, not infinity


def kind_of(name: str) -> Kind:
    if name not in KINDS:
        raise Unusable(f"unknown device {name!r}; the devices are {', '.join(KINDS)}")
    return KINDS[name]


@functools.cache
def opened(name: str) -> Device:
    """Initialises the device in this process, or says why it cannot."""
    import torch

    kind_of(name)
    versions = dict(fxproof=version("fxproof"), torch=str(torch.__version__), z3=version("z3-solver"))
    versions |= dict(python=platform.python_version(), machine=platform.machine())
    if name == "cpu":
        return Device(name, 1, versions | dict(cpu=torch.backends.cpu.get_cpu_capability()))
    torch_npu = _torch_npu() if name == "npu" else None
    module = torch.get_device_module(name)
    if not module.is_available():
        raise Unusable(f"--device {name} was asked for, but torch.{name}.is_available() is False")
    versions["device"] = module.get_device_name(0)
    if torch_npu is None:
        versions["driver"] = _NVIDIA_DRIVER.read_text().partition("\n")[0] if _NVIDIA_DRIVER.is_file() else "unknown"
        torch.backends.cudnn.allow_tf32 = False
        return Device(name, module.device_count(), versions | dict(cuda=str(torch.version.cuda)))
    torch_npu.npu.conv.allow_hf32 = False  # on by default, and coarser than the CPU's float32
    versions["torch_npu"] = torch_npu.__version__
    versions |= {part.lower(): torch_npu.npu.utils.get_cann_version(part) for part in ("CANN", "DRIVER")}
    return Device(name, module.device_count(), versions, not torch_npu.npu.utils.is_support_inf_nan())


def _torch_npu() -> Any:
    try:
        return importlib.import_module("torch_npu")
    except (ImportError, OSError, RuntimeError) as error:
        raise Unusable(f"--device npu needs torch_npu and CANN, and importing torch_npu failed: {error}") from error
