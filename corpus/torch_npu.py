"""torch_npu's FX passes, with or without an NPU.

Once installed, torch_npu loads itself on `import torch` and needs CANN. So where it is not already imported, its
passes are read from an unpacked wheel: the folder that TORCH_NPU_DIR names, or a copy downloaded once per user.
"""

import functools
import importlib
import logging
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from fxproof.corpus.npu_meanings import as_kernel, find_op, give_meanings

VERSION = "2.13.0"
PASS_PACKAGE = "torch_npu._inductor.fx_passes.ascend_custom_passes"

Pass = Callable[[torch.fx.Graph], None]

_ATTENTION = (
    "(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, Tensor? pse=None, "
    "Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1., float keep_prob=1., "
    "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, {lengths}, int sparse_mode=0, "
    'bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", Tensor? sink=None{dropout}) -> '
    "(Tensor, Tensor, Tensor, Tensor, {state})"
)
# The kernels that the passes name, as torch_npu's library declares them.
_SCHEMAS = {
    "npu::_npu_dtype_cast": "(Tensor input, ScalarType dtype) -> Tensor",
    "npu::npu_fused_matmul": (
        "(Tensor x1, Tensor x2, *, Tensor? bias=None, Tensor? x3=None, str fused_op_type='') -> Tensor"
    ),
    "npu::npu_grouped_matmul": (
        "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, Tensor[]? offset=None, "
        "Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, Tensor[]? per_token_scale=None, "
        "Tensor? group_list=None, Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
        "Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, int? group_list_type=0, "
        "int? act_type=0, int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, "
        "int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]"
    ),
    "npu::npu_fusion_attention": _ATTENTION.format(
        lengths="int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None",
        dropout=", Tensor? dropout_mask=None, int seed=0, int offset=0",
        state="int, int, int",
    ),
    "npu::npu_fusion_attention_v3": _ATTENTION.format(
        lengths="SymInt[]? prefix=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None",
        dropout="",
        state="Tensor, Tensor",
    ),
}


class Unavailable(RuntimeError):
    """torch_npu's passes can be neither found nor downloaded."""


def unpacked_wheel() -> Path:
    """The folder that holds `torch_npu/`."""
    if given := os.environ.get("TORCH_NPU_DIR"):
        if not Path(given, *PASS_PACKAGE.split(".")).is_dir():
            raise Unavailable(f"TORCH_NPU_DIR is {given}, which does not hold an unpacked wheel's torch_npu/ folder")
        return Path(given)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fxproof", f"torch_npu-{VERSION}")
    if not folder.is_dir():
        _download(folder)
    return folder


def _download(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        # The passes are plain Python, so one platform's wheel serves every machine.
        wheel = ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
        command = [sys.executable, "-m", "pip", "download", "--no-deps", *wheel, "--dest", work]
        pip = subprocess.run([*command, f"torch-npu=={VERSION}"], capture_output=True, text=True, check=False)
        if pip.returncode:
            raise Unavailable(f"pip could not download torch-npu {VERSION}; set TORCH_NPU_DIR.\n{pip.stderr.strip()}")
        with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as archive:
            archive.extractall(Path(work, "tree"), [name for name in archive.namelist() if "/fx_passes/" in name])
        try:
            Path(work, "tree").rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another process got there first
                raise


def _is_defined(qualname: str) -> bool:
    return qualname.startswith(("npu::", "npu_ext::")) and find_op(qualname) is not None


@functools.cache
def _share_op_definitions() -> None:
    """Lets the passes be loaded twice, here and by the user's own loader, in either order.

    Each load defines torch_npu's ops, and torch refuses a second definition.
    """
    define, impl = torch.library.define, torch.library.impl

    @functools.wraps(define)
    def define_once(qualname: Any, *args: Any, **kwargs: Any) -> Any:
        return None if isinstance(qualname, str) and _is_defined(qualname) else define(qualname, *args, **kwargs)

    @functools.wraps(impl)
    def impl_once(qualname: Any, *args: Any, **kwargs: Any) -> Any:
        is_theirs = (qualname, *args) == ("npu_ext::multi_slice_concat", "CompositeExplicitAutograd")
        if is_theirs and torch.ops.npu_ext.multi_slice_concat.default.has_kernel_for_dispatch_key(*args):
            return lambda kernel: kernel
        return impl(qualname, *args, **kwargs)

    torch.library.define, torch.library.impl = define_once, impl_once  # type: ignore[assignment]


def _is_torch_npu(module_name: str) -> bool:
    return module_name.partition(".")[0] == "torch_npu"


@contextmanager
def _empty_parents(root: Path, every_pass: bool) -> Iterator[None]:
    """Stands in for the pass package's parents, so that none of torch_npu's start-up code runs."""

    def switch(name: str) -> bool:
        if name.startswith(("enable_", "is_")):
            return every_pass
        raise AttributeError(name)

    theirs = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_torch_npu(name)}
    for name in ("torch_npu", "torch_npu._inductor", "torch_npu._inductor.fx_passes"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(root.joinpath(*name.split(".")))]
    config = sys.modules["torch_npu._inductor.config"] = ModuleType("torch_npu._inductor.config")
    vars(config).update(log=logging.getLogger("torch_npu"), __getattr__=switch)
    try:
        yield
    finally:  # torch and transformers take any torch_npu that they find for the real one
        for name in list(filter(_is_torch_npu, sys.modules)):
            del sys.modules[name]
        sys.modules.update(theirs)


def _from_wheel(every_pass: bool) -> ModuleType:
    root = unpacked_wheel()
    importlib.import_module("torch._inductor.pattern_matcher")  # first, because it looks for torch_npu
    _share_op_definitions()
    for name, schema in _SCHEMAS.items():
        if not _is_defined(name):  # its documented meaning stands in for the kernel, so that graphs trace and run
            torch.library.define(name, schema)
            torch.library.impl(name, "CompositeExplicitAutograd", as_kernel(name))
    with _empty_parents(root, every_pass):
        return importlib.import_module(PASS_PACKAGE)


@functools.cache
def _load(every_pass: bool) -> ModuleType:
    package = importlib.import_module(PASS_PACKAGE) if "torch_npu._C" in sys.modules else _from_wheel(every_pass)
    give_meanings()
    return package


def passes(stage: str | None = None, *, every_pass: bool = False) -> dict[str, Pass]:
    """The registered passes by name, in the order in which they run. Each edits a Graph in place.

    `stage` is "pre" (Dynamo's graphs), "post" (ATen graphs) or None for both. `every_pass` adds those that are off
    by default; an imported torch_npu follows its own switches instead.
    """
    if stage not in (None, "pre", "post"):
        raise ValueError(f"unknown stage {stage!r}; the stages are pre, post")
    register = _load(every_pass).ASCEND_CUSTOME_PASS_REGISTER
    stages = [levels for kind, levels in register.items() if stage in (None, kind.name.lower())]
    return {fx_pass.__name__: fx_pass for levels in stages for level in sorted(levels) for fx_pass in levels[level]}


def run_pre(graph: torch.fx.Graph) -> None:
    """torch_npu's `pre_grad_custom_pass`. Most passes run only while gradients are off."""
    _load(False).run_register_pre_custom_passes(graph)


def run_post(graph: torch.fx.Graph) -> None:
    """torch_npu's `post_grad_custom_post_pass`. Most passes run only while gradients are off."""
    _load(False).run_register_post_custom_passes(graph)
