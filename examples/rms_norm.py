"""An RMSNorm of your own: forward and backward, tuned, and under torch.compile. Its kernels are in rms_norm.cu.

Without a GPU, run it with SHAPEJIT_DEVICE=emulator. from_bundle.cpp calls the same operator from C++.
"""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import shapejit

kernel: dict[str, Any] = {
    "source": Path(__file__).with_suffix(".cu").read_text(),
    "block": "BLOCK",
    "tune": {"BLOCK": [256, 128, 512]},
}
gradients = shapejit.operator(
    "my.rms_norm_backward",
    "dy: T[..., n, H], x: T[..., n, H], w: T[H], eps: float -> dx: T[..., n, H], dw: f32[min(n, 512), H]",
    entry="backward",
    grid="min(n, 512)",
    **kernel,
)


def backward(dy: Tensor, x: Tensor, w: Tensor, eps: float) -> tuple[Tensor | None, ...]:
    dx, dw = gradients(dy, x, w, eps)
    return dx, dw.sum(0).to(w.dtype), None


rms_norm = shapejit.operator(
    "my.rms_norm",
    "x: T[..., n, H], w: T[H], eps: float = 1e-6 -> y: T[..., n, H]",
    entry="forward",
    grid="n",
    reference=lambda x, w, eps: torch.rms_norm(x, w.shape, w, eps),
    backward=backward,
    **kernel,
)

if __name__ == "__main__":
    emulated = os.environ.get("SHAPEJIT_DEVICE") == "emulator"
    device = "cpu" if emulated else "cuda"
    x = torch.randn(2, 3, 1024, device=device, requires_grad=True)
    w = torch.randn(1024, device=device, requires_grad=True)
    print("the fastest is", rms_norm.tune(x, w))
    y = torch.compile(rms_norm, fullgraph=True, backend="aot_eager" if emulated else "inductor")(x, w)
    expected, dy = torch.rms_norm(x, w.shape, w, 1e-6), torch.randn_like(y)
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(torch.autograd.grad(y, (x, w), dy), torch.autograd.grad(expected, (x, w), dy))
    print("matches PyTorch")
