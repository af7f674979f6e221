"""The private torch names that replay uses."""

from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

__all__ = ["storage_id", "tree_leaves", "tree_map", "version_of"]


def storage_id(x: Tensor) -> int:
    return x.untyped_storage()._cdata


def version_of(x: Tensor) -> int:
    return 0 if x.is_inference() else x._version
