// Decides and suppresses in one launch, for at most kThreads objects.
//
// A mask has a block for each of its parts. Each reaches the verdict by itself, since sharing it would take another
// launch, and then fills its part. First a thread for each other object rules it out by occlusion order, or by the most
// that the two could share given their areas in each segment. Then the block counts what the mask shares with the few
// rivals left, a warp to a segment. Bound by latency: two dependent reads from the L2, then the stores.
//
// Constants: kPixels, kWidth.
#include "shapejit/common/bit_mma.cuh"
#include "shapejit/common/order.cuh"
#include "shapejit/masks/overlap.cuh"

using namespace shapejit;

// So many rivals times so many segments are in flight for each warp.
constexpr int kRivalsAtOnce = 4;
constexpr int kSegmentsAtOnce = 3;
constexpr int kWarps = kThreads / 32;

struct Rivals {
  u32 count;
  u32 mask[kThreads];
  u32 shared[kThreads];  // pixels in common with the block's mask
};

struct Estimate {
  u32 area, other_area, most_shared;
};

__device__ __forceinline__ Estimate estimate(const Packed& bits, u32 mask, u32 other) {
  Estimate sum{};
#pragma unroll 24
  for (u32 segment = 0; segment < bits.segments(); ++segment) {
    const u32 mine = bits.area(segment, mask);
    const u32 theirs = bits.area(segment, other);
    sum = {sum.area + mine, sum.other_area + theirs, sum.most_shared + least(mine, theirs)};
  }
  return sum;
}

__device__ __forceinline__ u32 bits_in_common(const Chunk& a, const Chunk& b) {
  u32 count = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) count += __popc(a.word[i] & b.word[i]);
  return count;
}

// Adds to rivals.shared for the rivals from `first_rival` on, over this warp's segments from `first_segment` on.
__device__ __forceinline__ void count_shared(Rivals& rivals, const Packed& bits, u32 mask, u32 first_rival,
                                             u32 first_segment) {
  const u32 lane = threadIdx.x % 32;
  const u32 present = rivals.count - first_rival;
  const u32 first_step = first_segment * kWarps + lane / kStepChunks;
  const Chunk* first = bits.step(first_step, 0) + lane % kStepChunks;
  const u32 apart = kWarps * kWarps * kStepChunks * static_cast<u32>(bits.count);
  const auto load = [&](Chunk(&chunks)[kSegmentsAtOnce], u32 of, u32 wanted) {
#pragma unroll
    for (u32 s = 0; s < kSegmentsAtOnce; ++s)
      chunks[s] = wanted >> s & 1 ? load_chunk(first + (s * apart + of * kStepChunks)) : Chunk{};
  };
  // Most segments of a mask are empty, and need not be read.
  u32 occupied = 0;
#pragma unroll
  for (u32 s = 0; s < kSegmentsAtOnce; ++s) {
    if (first_step + s * kWarps * kWarps < bits.step_count())
      occupied |= u32{bits.area(first_segment + s * kWarps, mask) != 0} << s;
  }

  Chunk mine[kSegmentsAtOnce], theirs[kRivalsAtOnce][kSegmentsAtOnce];
  load(mine, mask, occupied);
#pragma unroll
  for (int r = 0; r < kRivalsAtOnce; ++r) {
    if (r >= present) break;
    load(theirs[r], rivals.mask[first_rival + r], occupied);
  }
#pragma unroll
  for (int r = 0; r < kRivalsAtOnce; ++r) {
    if (r >= present) break;
    u32 count = 0;
#pragma unroll
    for (int s = 0; s < kSegmentsAtOnce; ++s) count += bits_in_common(mine[s], theirs[r][s]);
    count = add_across_warp(count);
    if (lane == 0) atomicAdd(&rivals.shared[first_rival + r], count);
  }
}

__device__ __forceinline__ bool is_suppressed(Rivals& rivals, const Packed& bits, const Objects& objects, u32 mask,
                                              bool outranked, u32& area) {
  const u32 other = threadIdx.x;
  Estimate sizes{};
  int place = -1;
  if (other < bits.count) {
    sizes = estimate(bits, mask, other);
    if (outranked & (iou(sizes.most_shared, sizes.area, sizes.other_area) >= objects.threshold)) {
      place = atomicAdd(&rivals.count, 1U);
      rivals.mask[place] = other;
      rivals.shared[place] = 0;
    }
  }
  area = sizes.area;
  if (!__syncthreads_or(place >= 0)) return false;

  // Masks of few segments would leave warps idle, so teams of warps share out the rivals.
  const u32 warps_in_team = bits.segments() == 0 ? kWarps : least<u32>(bits.segments(), kWarps);
  const u32 teams = kWarps / warps_in_team;
  const u32 team = teams == 1 ? 0 : threadIdx.x / 32 / warps_in_team;
#pragma unroll 1
  for (u32 rival = team * kRivalsAtOnce; team < teams && rival < rivals.count; rival += teams * kRivalsAtOnce) {
#pragma unroll 1
    for (u32 segment = threadIdx.x / 32 - team * warps_in_team; segment < bits.segments();
         segment += kSegmentsAtOnce * kWarps)
      count_shared(rivals, bits, mask, rival, segment);
  }
  __syncthreads();
  return __syncthreads_or(place >= 0 && iou(rivals.shared[place], area, sizes.other_area) >= objects.threshold);
}

__device__ __forceinline__ void fill_part(const Masks<float>& out, u32 mask, u32 part, const Parts& parts) {
  const u32 end = least((part + 1) * parts.pixels, out.size());
#pragma unroll 1
  for (u32 pixel = part * parts.pixels + threadIdx.x * kWidth; pixel < end; pixel += kThreads * kWidth)
    *out.run(mask, pixel) = run_of(kNoObject);
}

__global__ void __launch_bounds__(kThreads, 2)
    sift(const __grid_constant__ Masks<float> out, const Packed bits, const Objects objects, const Parts parts) {
  __shared__ Rivals rivals;
  const u32 per_mask = parts.count;
#pragma unroll 1
  for (u32 job = blockIdx.x; job < bits.count * per_mask; job += gridDim.x) {
    const u32 mask = job / per_mask;
    const u32 part = job % per_mask;
    if (threadIdx.x == 0) rivals.count = 0;
    // No wait is needed for this: the kernel starts only after `pack` has waited for the caller's earlier work.
    const bool outranked =
        threadIdx.x < bits.count && yields(objects, last_occluded(objects, mask), last_occluded(objects, threadIdx.x));
    __syncthreads();
    wait_for_predecessor(addresses_of(&bits.area(0, mask), &bits.area(0, threadIdx.x)));

    u32 area;
    const bool suppressed = is_suppressed(rivals, bits, objects, mask, outranked, area);
    // No sooner: the successor's blocks would slow these down as they start.
    admit_successor();
    if (suppressed) fill_part(out, mask, part, parts);
    if (part == 0 && threadIdx.x == 0) {
      if (suppressed) entry<bool>(objects.suppressed, mask) = true;
      if (objects.areas.data != nullptr) entry<i64>(objects.areas, mask) = area;
    }
  }
}
