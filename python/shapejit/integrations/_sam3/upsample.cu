// Upsamples masks bilinearly by four, rounded as PyTorch rounds it, and clamps those that are not kept.
//
// A thread makes the 4 by 4 pixels of one source pixel. Bound by the bandwidth of its stores.

// Pixel `i` of the four that the middle one of three becomes. Before the first pixel there is nothing to blend with.
__device__ float blend(float before, float middle, float after, int i, bool is_first) {
  const bool looks_back = i < 2 && !is_first;
  const float offset = (i - 1.5F) / 4, weight = looks_back ? 1 + offset : fmaxf(offset, 0);
  return fmaf(1 - weight, looks_back ? before : middle, weight * (looks_back ? middle : after));
}

__global__ void upsample(const float* masks, const bool* keep, float ceiling, float4* out, long n, int h, int w) {
  const unsigned blocks = gridDim.x / n, at = blockIdx.x % blocks * blockDim.x + threadIdx.x;
  const long mask = blockIdx.x / blocks;
  const int y = at / w, x = at % w;
  if (y >= h) return;

  float wide[3][4];
  for (int row = 0; row < 3; ++row) {
    const float* line = masks + (mask * h + min(max(y + row - 1, 0), h - 1)) * w;
    for (int i = 0; i < 4; ++i) wide[row][i] = blend(line[max(x - 1, 0)], line[x], line[min(x + 1, w - 1)], i, x == 0);
  }
  const bool clamps = !keep[mask];
  for (int row = 0; row < 4; ++row) {
    const auto pixel = [&](int i) {
      const float logit = blend(wide[0][i], wide[1][i], wide[2][i], row, y == 0);
      return clamps && logit > ceiling ? ceiling : logit;
    };
    out[((mask * h + y) * 4 + row) * w + x] = make_float4(pixel(0), pixel(1), pixel(2), pixel(3));
  }
}
