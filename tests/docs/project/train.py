import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, required=True)
model = torch.compile(lambda x: (x * 1).sin(), backend="aot_eager")
for _ in range(parser.parse_args().epochs):
    model(torch.ones(3, requires_grad=True)).sum().backward()
