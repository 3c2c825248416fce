// Reads a stack of masks once, and notes the zones of each row that hold a logit which resizing cannot pass over: one
// that is positive, NaN, or below `lowest`. A warp takes a few rows. Bound by memory bandwidth.
//
// Constants: T.
#include "shapejit/common/order.cuh"
#include "shapejit/common/reduce.cuh"
#include "shapejit/masks/resizing.cuh"

using namespace shapejit;

constexpr int kColumnsAtOnce = 3;

// Rows and columns past the end repeat the last.
__device__ __forceinline__ void survey_rows(const Resizing& resizing, float lowest, u32 mask, u32 first_row) {
  const abi::View& in = resizing.masks;
  const auto row_of = [&](u32 r) { return least(first_row + r, resizing.down.from - 1); };
  const T* rows[kSurveyedRows];
#pragma unroll
  for (int r = 0; r < kSurveyedRows; ++r)
    rows[r] = static_cast<const T*>(in.data) + mask * in.stride[0] + row_of(r) * in.stride[1];

  u32 zones[kSurveyedRows] = {};
#pragma unroll 1
  for (u32 first = threadIdx.x % 32; first < resizing.across.from; first += 32 * kColumnsAtOnce) {
    const auto column_of = [&](u32 c) { return least(first + 32 * c, resizing.across.from - 1); };
    T logits[kColumnsAtOnce * kSurveyedRows];
#pragma unroll
    for (int i = 0; i < kColumnsAtOnce * kSurveyedRows; ++i)
      logits[i] = rows[i / kColumnsAtOnce][column_of(i % kColumnsAtOnce) * in.stride[2]];
#pragma unroll
    for (int i = 0; i < kColumnsAtOnce * kSurveyedRows; ++i) {
      const bool is_quiet = (float(logits[i]) <= 0) & (float(logits[i]) >= lowest);
      zones[i / kColumnsAtOnce] |= is_quiet ? 0 : zone_bit(resizing, column_of(i % kColumnsAtOnce));
    }
  }
#pragma unroll
  for (int r = 0; r < kSurveyedRows; ++r) {
    const u32 all = or_across_warp(zones[r]);
    if (threadIdx.x % 32 == 0) busy_zones(resizing, row_of(r), mask) = all;
  }
}

__global__ void __launch_bounds__(kThreads) survey(const Resizing resizing, const float lowest) {
  const u32 each = ceil_div<u32>(resizing.down.from, kSurveyedRows);
  wait_for_predecessor();
  admit_successor();
#pragma unroll 1
  for (u64 job = blockIdx.x * kWarps + threadIdx.x / 32; job < resizing.masks.size[0] * each; job += gridDim.x * kWarps)
    survey_rows(resizing, lowest, job / each, job % each * kSurveyedRows);
}
