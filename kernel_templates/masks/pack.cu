// Reads a stack of masks once: copies it to `out` (kCopy), and packs it into bits and areas (kBits).
//
// A block takes one segment of one mask, and each warp one step of that. A thread loads 16 pixels, in runs a warp
// apart, and they become its own 16 bits of the step: no result depends on the order of bits, so none cross lanes. The
// first jobs see to the lists instead, so that no copy waits behind them. Bound by memory bandwidth.
//
// Constants: T, kPixels, kWidth, kCopy, kBits; kHalves: whether areas are split by column, or all in one half.
#include "shapejit/common/order.cuh"
#include "shapejit/common/reduce.cuh"
#include "shapejit/masks/overlap.cuh"
#include "shapejit/masks/strip.cuh"

using namespace shapejit;

using Out = Choose<kCopy == kCopyAsIs, T, float>::type;

__device__ __forceinline__ void clear(const Sums& sums) {
  const u64 words = sums.data == nullptr ? 0 : sums.tiles * (kTile * kTile + 1);
#pragma unroll 1
  for (u64 i = blockIdx.x * kThreads + threadIdx.x; i < words; i += gridDim.x * kThreads) sums.data[i] = 0;
}

__device__ __forceinline__ void start_lists(const Objects& objects, i64 object) {
  if (object == 0 && objects.undecided != nullptr) *objects.undecided = 0;
  if (objects.suppressed.data != nullptr) entry<bool>(objects.suppressed, object) = false;
  if (objects.scores.data != nullptr) entry<float>(objects.out_scores, object) = score_of(objects.scores, object);
}

// Which of a strip's bits count towards the upper half. Any division is right, as long as all masks share it. Moving it
// sideways from one segment to the next tells most masks apart that lie side by side.
__device__ __forceinline__ u32 in_upper_half(const Place<T>& place, const Packed& bits, u32 segment) {
  constexpr u32 kGoldenSection = 0x61c88647;
  u32 upper = 0;
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    if ((place.pixel(run) * bits.column_step + segment * kGoldenSection) >> 31 != 0)
      upper |= ((1U << kWidth) - 1) << run * kWidth;
  }
  return upper;
}

__device__ __forceinline__ void store_area(const Packed& bits, u32 mask, u32 segment, u32 inside, u32 upper) {
  __shared__ u32 of_warp[kWarps];
  const u32 area = add_across_warp(__popc(inside & ~upper) | __popc(inside & upper) << 16);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = area;
  __syncthreads();
  if (threadIdx.x != 0) return;
  u32 total = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) total += of_warp[warp];
  bits.halves(segment, mask) = total;
}

__global__ void __launch_bounds__(kThreads)
    pack(const __grid_constant__ Masks<Out> out, const __grid_constant__ Masks<T> in, const Packed bits,
         const Sums sums, const Objects objects) {
  const u32 list_jobs = ceil_div<u32>(in.count, kThreads);
  const u32 jobs = list_jobs + in.count * bits.segments();

#pragma unroll 1
  for (u32 job = blockIdx.x; job < jobs; job += gridDim.x) {
    const u32 mask = (job - list_jobs) / bits.segments();
    const u32 segment = (job - list_jobs) % bits.segments();
    const Place<T> from(in, mask, own_step(segment));
    const Place<Out> to(out, mask, own_step(segment));
    const u32 upper = kHalves ? in_upper_half(from, bits, segment) : 0;
    wait_for_predecessor(addresses_of(from.first(), to.first()) | upper << 1);
    admit_successor();
    if (job < list_jobs) {
      if (job * kThreads + threadIdx.x < in.count) start_lists(objects, job * kThreads + threadIdx.x);
      continue;
    }

    Strip<T> strip;
    strip.template load<kCopy == kCopyAll ? Reuse::never : Reuse::often>(from);
    if (kCopy != kCopyNone && !is_put_off<kCopy>(objects, in.count, mask)) strip.store(to);
    if constexpr (kBits) {
      const u32 inside = strip.inside();
      const u32 step = own_step(segment);
      if (step < bits.step_count()) reinterpret_cast<unsigned short*>(bits.step(step, mask))[threadIdx.x % 32] = inside;
      if (job != blockIdx.x) __syncthreads();
      store_area(bits, mask, segment, inside, upper);
    }
  }
  if constexpr (kBits) clear(sums);
}
