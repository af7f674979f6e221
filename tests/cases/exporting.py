"""Exports a plain function."""

import torch
from torch.export import export


class Wrapped(torch.nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *args):
        return self.fn(*args)


def exported(fn, *args, dims=None, **options):
    return export(Wrapped(fn), args, dynamic_shapes=dims and (dims,), **options)
