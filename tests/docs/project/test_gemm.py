import torch


def gemm(a, b, c):
    return torch.add(a @ b, c, alpha=2)


def test_alpha():
    assert torch.compile(gemm)(*(torch.ones(4, 4) for _ in range(3))).shape == (4, 4)
