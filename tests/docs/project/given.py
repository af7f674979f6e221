"""The names that the manual's examples take to be the reader's own."""

import pytest  # noqa: F401
import torch
from my_package.passes import fuse as my_pass  # noqa: F401
from torch.fx.experimental.proxy_tensor import make_fx

model = torch.nn.Linear(4, 4)
x = batch = torch.ones(3, 4)
gm = make_fx(lambda x: x.relu().relu() * 1, tracing_mode="symbolic")(x)
