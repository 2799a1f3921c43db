"""What the tests of torch.compile share."""

import qmill.torch
import torch
from torch import nn


def compiled(model, dynamic=None, **options):
    backend = qmill.torch.backend
    return torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic, options=options)


def mlp():
    return nn.Sequential(nn.Linear(50, 300), nn.GELU(), nn.Linear(300, 7))
