"""The README's example, for an installed wheel."""

import os

import torch

import shapejit

device = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"
x = torch.randn(4, 12, 32, device=device)
linear = torch.nn.Linear(4 * 32, 56, device=device)
y = shapejit.gather_linear(x, linear.weight, linear.bias)
torch.testing.assert_close(y, linear(torch.cat(list(x), dim=1)))
print("matches PyTorch")
