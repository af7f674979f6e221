import torch

torch.export.save(torch.export.export(torch.nn.Flatten(), (torch.ones(3, 4),)), "model.pt2")
