// Adds up the terms of the parameters' gradients, in an order that only the sizes decide. A warp takes one item of a
// few groups, a lane to each column, or a slice of that where the terms are many. Bound by latency.
#include "shapejit/common/order.cuh"
#include "shapejit/hyena_mixer_backward/workspace.cuh"

using namespace shapejit;

constexpr int kInFlight = 8;

__global__ void __launch_bounds__(32 * kSumWarps)
    sum(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward) {
  __shared__ float totals[kSumWarps][32];
  u32 block = blockIdx.x, parameter = 0;
  while (block >= backward.sums[parameter].blocks) block -= backward.sums[parameter++].blocks;
  const Sum& of = backward.sums[parameter];
  const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32, slice = warp % of.slices;
  const u32 span = groups_per_warp(of.width), spans = ceil_div(of.groups, span), rounds = ceil_div(of.width, 32U);
  const u64 unit = (u64{block} * kSumWarps + warp) / of.slices;
  const u32 item = unit / spans, first = unit % spans * span, groups = least(span, of.groups - first);
  const u32 count = item < of.items ? of.jobs * rounds : 0;
  wait_for_predecessor();
  admit_successor();

  float total = 0;
#pragma unroll 1
  for (u32 next = slice; next < count; next += kInFlight * of.slices) {
    float part = 0;
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      const u32 index = next + i * of.slices, column = index % rounds * 32 + lane;
      part += float_if(index < count && column < groups * of.width,
                       term_at(of, index / rounds, item, first * of.width + column));
    }
    total += part;
  }
  totals[warp][lane] = total;
  __syncthreads();
  if (slice > 0 || lane >= groups || item >= of.all_items) return;
  total = poison_of(mixer);
  for (u32 other = warp; other < warp + of.slices; ++other) {
    for (u32 i = 0; i < least(of.width, 32U); ++i) total += totals[other][lane * of.width + i];
  }
  store_at<kAnyType>(of.out, first + lane, item, 0, total);
}
