// Deciding one mask in one block, by dismissing most others unseen.
//
// A thread for each other mask rules it out by occlusion order, or by the most that the two could share given their
// areas in each half of each segment. The block then counts what the mask shares with the few rivals left, a warp to a
// segment. Bound by latency: two dependent reads from the L2.
//
// Constants: kPixels, kWidth.
#pragma once

#include "shapejit/masks/overlap.cuh"
#include "shapejit/masks/strip.cuh"

namespace shapejit {

template <u32 Room>
class Rivals {
 public:
  // The block must pass a barrier after this.
  __device__ __forceinline__ void clear() {
    if (threadIdx.x == 0) found_ = 0;
  }

  // For a mask that `mask` would yield to.
  __device__ __forceinline__ void consider(const Packed& bits, Threshold threshold, u32 mask, u32 other) {
    u32 area = 0, other_area = 0, most_shared = 0;
#pragma unroll 24
    for (u32 segment = 0; segment < bits.segments(); ++segment) {
      const u32 mine = bits.halves(segment, mask);
      const u32 theirs = bits.halves(segment, other);
      area = add_halves(area, mine);
      other_area = add_halves(other_area, theirs);
      most_shared = add_halves(most_shared, smaller_halves(mine, theirs));
    }
    if (!threshold.reached(most_shared, area, other_area)) return;
    const u32 place = atomicAdd(&found_, 1U);
    if (place < Room) rivals_[place] = {other, area, other_area, 0};
  }

  // Whether the mask overlaps one of those that there was room for. The whole block calls this.
  __device__ __forceinline__ bool overlap(const Packed& bits, Threshold threshold, u32 mask) {
    __syncthreads();
    const u32 count = least(found_, Room);
    if (count == 0) return false;

    // Masks of few segments would leave warps idle, so teams of warps share out the rivals.
    const u32 warps_in_team = least<u32>(bits.segments(), kWarps);
    const u32 teams = kWarps / warps_in_team;
    const u32 team = teams == 1 ? 0 : threadIdx.x / 32 / warps_in_team;
#pragma unroll 1
    for (u32 first = team * kRivalsAtOnce; team < teams && first < count; first += teams * kRivalsAtOnce) {
#pragma unroll 1
      for (u32 segment = threadIdx.x / 32 - team * warps_in_team; segment < bits.segments();
           segment += kSegmentsAtOnce * kWarps)
        count_shared(bits, mask, rivals_ + first, count - first, segment);
    }
    __syncthreads();
    const Rival& own = rivals_[least(threadIdx.x, count - 1)];
    return __syncthreads_or(threshold.reached(own.shared, own.area, own.other_area));
  }

  // After `overlap`.
  __device__ __forceinline__ bool overflowed() const { return found_ > Room; }

 private:
  static_assert(Room <= kThreads);

  // So many rivals times so many segments are in flight for each warp.
  static constexpr int kRivalsAtOnce = 3;
  static constexpr int kSegmentsAtOnce = 3;

  struct Rival {
    u32 mask, area, other_area;
    u32 shared;
  };

  static __device__ __forceinline__ u32 bits_in_common(const Chunk& a, const Chunk& b) {
    u32 count = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) count += __popc(a.word[i] & b.word[i]);
    return count;
  }

  // Adds to what the first few of the `present` rivals share, over this warp's segments from `first_segment` on.
  static __device__ __forceinline__ void count_shared(const Packed& bits, u32 mask, Rival* rivals, u32 present,
                                                      u32 first_segment) {
    const u32 lane = threadIdx.x % 32;
    const char* first[kSegmentsAtOnce];
    u32 apart[kSegmentsAtOnce];
    Chunk mine[kSegmentsAtOnce], theirs[kRivalsAtOnce][kSegmentsAtOnce];
#pragma unroll
    for (u32 s = 0; s < kSegmentsAtOnce; ++s) {
      // Most segments of a mask are empty. Reading one place again and again for those is cheaper than branches.
      const u32 segment = first_segment + s * kWarps;
      const u32 step = segment * kWarps + lane / kStepChunks;
      const bool occupied = step < bits.step_count() && bits.halves(segment, mask) != 0;
      first[s] = reinterpret_cast<const char*>(occupied ? bits.step(step, 0) + lane % kStepChunks : bits.step(0, 0));
      apart[s] = occupied ? kStepBytes : 0;
      mine[s] = occupied ? load_chunk(first[s] + mask * kStepBytes) : Chunk{};
    }
#pragma unroll
    for (int r = 0; r < kRivalsAtOnce; ++r) {
      if (r >= present) break;
#pragma unroll
      for (int s = 0; s < kSegmentsAtOnce; ++s) theirs[r][s] = load_chunk(first[s] + rivals[r].mask * apart[s]);
    }
#pragma unroll
    for (int r = 0; r < kRivalsAtOnce; ++r) {
      if (r >= present) break;
      u32 count = 0;
#pragma unroll
      for (int s = 0; s < kSegmentsAtOnce; ++s) count += bits_in_common(mine[s], theirs[r][s]);
      count = add_across_warp(count);
      if (lane == 0) atomicAdd(&rivals[r].shared, count);
    }
  }

  u32 found_;
  Rival rivals_[Room];
};

}  // namespace shapejit
