"""The ways in: command line, pytest plugin and `torch.compile` back ends."""
