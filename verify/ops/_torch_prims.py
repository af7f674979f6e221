"""The prims that exist only once Inductor has defined them."""

from torch._inductor.inductor_prims import fma

__all__ = ["fma"]
