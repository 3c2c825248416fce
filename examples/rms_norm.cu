// RMSNorm over rows of H elements. A block owns a row, and thread t its columns t, t + BLOCK and so on.

__device__ float block_sum(float value) {
  __shared__ float of_warp[BLOCK / 32];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0U, value, step);
  __syncthreads();  // the last sum has been read
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
  for (const float part : of_warp) sum += part;
  return sum;
}

__device__ float inverse_rms(const T* row, float eps) {
  float squares = 0;
  for (int i = threadIdx.x; i < H; i += BLOCK) squares += float(row[i]) * float(row[i]);
  return rsqrtf(block_sum(squares) / H + eps);
}

__global__ void forward(const T* x, const T* w, float eps, T* y) {
  const long row = long{blockIdx.x} * H;
  const float scale = inverse_rms(x + row, eps);
  for (int i = threadIdx.x; i < H; i += BLOCK) y[row + i] = T(float(x[row + i]) * scale * float(w[i]));
}

// Each block sums the weight's gradient over its rows, into a row of dw.
__global__ void backward(const T* dy, const T* x, const T* w, float eps, T* dx, float* dw, long n) {
  dw += long{blockIdx.x} * H;
  for (int i = threadIdx.x; i < H; i += BLOCK) dw[i] = 0;
  for (long row = long{blockIdx.x} * H; row < n * H; row += long{gridDim.x} * H) {
    const float scale = inverse_rms(x + row, eps);
    float dot = 0;
    for (int i = threadIdx.x; i < H; i += BLOCK) dot += float(dy[row + i]) * float(w[i]) * float(x[row + i]);
    const float along_x = block_sum(dot) * scale * scale / H;
    for (int i = threadIdx.x; i < H; i += BLOCK) {
      dx[row + i] = T((float(dy[row + i]) * float(w[i]) - float(x[row + i]) * along_x) * scale);
      dw[i] += float(dy[row + i]) * float(x[row + i]) * scale;
    }
  }
}
