// Copies every shard of x [B, R, H] to its place in out, or with kSums adds them up. With kRanks > 1, each rank sends
// its shard r to rank r, and the shards are then those that arrive; what does not is NaN. Bound by the link's
// bandwidth.
//
// Constants: T, kRanks, kSums, kLayout, kThreads.
#include "shapejit/common/pipeline.cuh"

using namespace shapejit;

using Shards = Array3<T, kLayout, abi::kDynamic, abi::kDynamic, abi::kDynamic>;
using Unit = Shards::Unit;

struct alignas(Unit) Elements {
  T at[Shards::kUnitElements];
};

// Of a shard's units in row-major order.
__device__ __forceinline__ Unit* unit_of(const Shards& array, i64 shard, u64 number) {
  const u64 per_row = array.size(2) / Shards::kUnitElements;
  return reinterpret_cast<Unit*>(array.at(number / per_row, shard, number % per_row * Shards::kUnitElements));
}

// Writes one unit of the sum, or of every shard. `read(shard)` returns that unit of a shard.
template <class Read>
__device__ __forceinline__ void finish(const Shards& out, u64 number, Read read) {
  const i64 shards = kRanks > 1 ? kRanks : out.size(1);
  Unit* const place = unit_of(out, 0, number);
  if constexpr (kSums) {
    float sums[Shards::kUnitElements] = {};
    for (i64 shard = 0; shard < shards; ++shard) {
      const auto term = bit_cast<Elements>(read(shard));
#pragma unroll
      for (int j = 0; j < Shards::kUnitElements; ++j) sums[j] += float(term.at[j]);
    }
    Elements rounded;
#pragma unroll
    for (int j = 0; j < Shards::kUnitElements; ++j) rounded.at[j] = T(sums[j]);
    *place = bit_cast<Unit>(rounded);
  } else {
    const auto place_of = [&](i64 shard) { return place + shard * (out.stride(1) / Shards::kUnitElements); };
    constexpr int kInFlight = least(kRanks, 8);
    for (i64 first = 0; first < shards; first += kInFlight) {
      Unit units[kInFlight];
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) units[n] = read(least(first + n, shards - 1));
#pragma unroll
      for (int n = 0; n < kInFlight; ++n) *place_of(least(first + n, shards - 1)) = units[n];
    }
  }
}

__global__ void __launch_bounds__(kThreads + (kRanks > 1 ? abi::kSignalThreads : 0))
    shards(const Shards out, const Shards x, const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  if constexpr (kRanks == 1) {
    wait_for_predecessor();
    const u64 count = x.size(0) * (x.size(2) / Shards::kUnitElements);
    for (u64 i = u64{blockIdx.x} * kThreads + threadIdx.x; i < count; i += u64{gridDim.x} * kThreads)
      finish(out, i, [&](i64 shard) { return *unit_of(x, shard, i); });
  } else {
    Pipeline<kRanks, kThreads> pipeline(peers, flow);
    pipeline.run(
        [&](const Part& part) {
          if constexpr (kSums) {
            pipeline.send_each<Unit>(part, [&](int peer, u64 i) { return *unit_of(x, peer, i); });
          } else {
            pipeline.send<Unit>(part, part.count<Unit>(), [&](u64 i) { return *unit_of(x, 0, i); });
          }
        },
        [&](const Part& part, bool arrived) {
#pragma unroll 1
          for (u32 i = threadIdx.x; i < part.count<Unit>(); i += kThreads) {
            finish(out, part.first<Unit>() + i,
                   [&](i64 rank) { return pipeline.unit_from<Unit>(static_cast<int>(rank), part, i, arrived); });
          }
        });
  }
}
