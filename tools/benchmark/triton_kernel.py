"""The kernel of jits.py in Triton, which reads a function's source and its module's names."""
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def scale(x, y, by, N: tl.constexpr, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201 (Triton acts on annotations)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < N) * by, i < N)
