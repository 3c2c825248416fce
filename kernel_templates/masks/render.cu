// Writes resized masks as bools, and counts their areas and boxes. With scores, the objects come best first, so each
// gets the pixels that none of its prompt has taken. Bound by memory bandwidth.
//
// Constants: T, kStrided; kWidth: 4 where the result's rows are aligned runs of 4 pixels, else 1.
#include "shapejit/common/order.cuh"
#include "shapejit/masks/patch.cuh"
#include "shapejit/masks/tallies.cuh"

using namespace shapejit;

// A lane's pixels are the bits of a word, with a byte for each column and a bit of that for each row.
static_assert(kLaneColumns == 4 && kPatchRows <= 8);

__device__ __forceinline__ u32 inside_of(const Patch& patch, u32 mask) {
  u32 inside = 0;
  patch.interpolate(mask, [&](int r, int c, float logit) {
    if (logit > 0) inside |= 1U << (8 * c + r);
  });
  return inside;
}

__device__ __forceinline__ void store(const abi::View& out, const Patch& patch, u32 mask, u32 pixels) {
  char* row = static_cast<char*>(out.data) + mask * out.stride[0] + patch.first_row() * out.stride[1];
#pragma unroll
  for (u32 r = 0; r < kPatchRows; ++r, row += out.stride[1]) {
#pragma unroll
    for (u32 c = 0; c < kLaneColumns; c += kWidth) {
      if (r >= patch.rows() || patch.column(c) >= u32(out.size[2])) continue;
      if constexpr (kWidth == 1) {
        row[patch.column(c) * out.stride[2]] = pixels >> (8 * c + r) & 1;
      } else {
        *reinterpret_cast<u32*>(row + patch.column(c)) = pixels >> r & 0x01010101U;
      }
    }
  }
}

// Of one mask within one patch.
struct Extent {
  u32 area, pixels, left, right;  // `pixels` of any lane

  // The whole warp calls this.
  static __device__ __forceinline__ Extent of(const Patch& patch, u32 inside) {
    return {add_across_warp(__popc(inside)), or_across_warp(inside),
            largest_across_warp(inside == 0 ? 0 : ~patch.column(u32(__ffs(inside) - 1) / 8)),
            largest_across_warp(inside == 0 ? 0 : patch.column(u32(31 - __clz(inside)) / 8) + 1)};
  }

  __device__ __forceinline__ void add_to(const Tallies& tallies, const Patch& patch, u32 place) const {
    const u32 rows = (pixels | pixels >> 8 | pixels >> 16 | pixels >> 24) & 0xff;
    atomicAdd(tallies.own(kArea, place), area);
    atomicMax(tallies.own(kLeft, place), left);
    atomicMax(tallies.own(kTop, place), ~(patch.first_row() + __ffs(rows) - 1));
    atomicMax(tallies.own(kRight, place), right);
    atomicMax(tallies.own(kBottom, place), patch.first_row() + 32 - __clz(rows));
  }
};

// An object that does not cover a pixel counts there as scoring minus infinity, and the lower index wins a tie.
__device__ __forceinline__ bool can_win(const Sorted& sorted) {
  return bit_cast<u32>(sorted.score) != 0xff800000U || sorted.earlier == 0;
}

__device__ __forceinline__ void render_patch(const abi::View& out, const Patch& patch, const Sorting& sorting,
                                             const Tallies& tallies) {
  u32 group = 0, taken = 0;
#pragma unroll 1
  for (u32 first = 0; first < sorting.count; first += 32) {
    const Batch batch(patch, sorting, first);
    const auto mask_of = [&](u32 lane) { return __shfl_sync(~0U, batch.own.object, lane); };
    const u32 present = __ballot_sync(~0U, batch.place < sorting.count);
    const u32 winners = __ballot_sync(~0U, can_win(batch.own));
    for_lanes(present & ~batch.busy, [&](u32 lane) { store(out, patch, mask_of(lane), 0); });

    Extent own{};
    for_lanes(batch.busy, [&](u32 lane) {
      const u32 mask = mask_of(lane);
      const u32 inside = inside_of(patch, mask);
      const u32 its_group = __shfl_sync(~0U, batch.own.group, lane);
      if (its_group != group || sorting.scores.data == nullptr) taken = 0;
      group = its_group;
      const u32 pixels = (winners >> lane & 1) != 0 ? inside & ~taken : 0;
      store(out, patch, mask, pixels);
      taken |= inside;
      const Extent extent = Extent::of(patch, inside);
      if (lane == threadIdx.x % 32) own = extent;
    });
    if (own.area != 0) own.add_to(tallies, patch, batch.place);
  }
}

__global__ void __launch_bounds__(kPatchThreads, 6)
    render(const abi::View out, const Resizing resizing, const Sorting sorting) {
  wait_for_predecessor();
  admit_successor();
  for_own_patches(resizing, [&](const Patch& patch) { render_patch(out, patch, sorting, {resizing, sorting}); });
}
