"""Operators that several tests share, and that other processes import."""

import shapejit

SCALE = """
__global__ void scale(const T* x, const T* w, float by, T* y) {
  for (int i = threadIdx.x; i < H; i += BLOCK)
    y[blockIdx.x * H + i] = T(float(x[blockIdx.x * H + i]) * float(w[i]) * by);
}"""


def make_scale(name, source=SCALE, **rest):
    return shapejit.operator(
        name,
        "x: T[..., n, H], w: T[H], by: float = 1 -> y: T[..., n, H]",
        source=source,
        entry="scale",
        grid="n",
        block="BLOCK",
        tune={"BLOCK": [32, 64]},
        reference=lambda x, w, by: x * w * by,
        **rest,
    )


scale = make_scale(
    "test.scale", backward=lambda grad, x, w, by: (scale(grad, w, by), (grad * x * by).flatten(0, -2).sum(0), None)
)

all_gather = shapejit.operator(
    "test.all_gather",
    "x: f32[n], peers: Peers -> y: f32[ranks, n]",
    source="""
    #include "shapejit/peers.cuh"
    __global__ void gather(const float* x, shapejit::Peers peers, float* y, int n) {
      peers.shared<float>(peers.rank())[threadIdx.x] = x[threadIdx.x];
      if (!peers.barrier()) return;
      for (int r = 0; r < peers.size(); ++r) y[r * n + threadIdx.x] = peers.shared<float>(r)[threadIdx.x];
      if (!peers.barrier()) y[0] = shapejit::not_a_number();
    }""",
    entry="gather",
    grid="min(1, max_blocks)",
    block="n",
    peer_bytes="4 * n",
)
