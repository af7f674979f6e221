"""Importing this refuses a torch whose private names and kernels we have not checked. Import it before them."""

import torch

SUPPORTED = "2.13"  # as in pyproject.toml, which `pip install --no-deps` does not enforce

if not torch.__version__.startswith(f"{SUPPORTED}."):
    raise ImportError(f"fxproof works with torch {SUPPORTED}, and this is torch {torch.__version__}")
