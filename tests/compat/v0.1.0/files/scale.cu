__global__ void scale(T* data) {
  if (threadIdx.x < N) data[threadIdx.x] *= factor;
}
