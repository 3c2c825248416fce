"""A pytest plugin, `-p without_exchange_table`: PyTorch as before 2.10, where shapejit reads tensors' attributes."""

import torch

assert hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
torch.Tensor.__dlpack_c_exchange_api__ = None
