// Copies the state after the sequence from workspace to the caller's, unless the group has failed. Bound by latency.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_mixer/strided.cuh"

using namespace shapejit;

__device__ __forceinline__ void copy(const Strided& to, const Strided& from, u32 batch, u32 columns, int depth) {
#pragma unroll 1
  for (u64 i = blockIdx.x * kKeepThreads + threadIdx.x; i < u64{batch} * columns * depth;
       i += gridDim.x * kKeepThreads) {
    const i64 row = i / depth / columns, column = i / depth % columns, age = i % depth;
    store_at<kAnyType>(to, row, column, age, value_at<kAnyType>(from, row, column, age));
  }
}

__global__ void __launch_bounds__(kKeepThreads)
    keep(const __grid_constant__ Mixer mixer, const __grid_constant__ State state) {
  wait_for_predecessor();
  admit_successor();
  if (mixer.poison != nullptr && *mixer.poison != 0) return;
  copy(state.recent, mixer.after.recent, mixer.batch, 3 * mixer.channels, mixer.width - 1);
  copy(state.inner, mixer.after.inner, mixer.batch, mixer.channels,
       mixer.taps - (mixer.residues.data != nullptr ? 0 : 1));
}
