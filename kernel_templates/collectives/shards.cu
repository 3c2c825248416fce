// Copies every shard of x [B, R, H] to its place in out, or with kSums adds them up. With kRanks > 1, each rank first
// sends its shard r of one piece to rank r, and the shards are then those that arrived. If the group fails they are
// NaN. Bound by the link's bandwidth.
//
// Constants: T, kRanks, kSums, kLayout, kThreads.
#include "shapejit/common/exchange.cuh"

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

// `read(shard, i)` returns unit `first + i` of a shard.
template <class Read>
__device__ __forceinline__ void finish(const Shards& out, u64 first, u64 count, Read read) {
  const i64 shards = kRanks > 1 ? kRanks : out.size(1);
  for (u64 i = u64{blockIdx.x} * kThreads + threadIdx.x; i < count; i += u64{gridDim.x} * kThreads) {
    Unit* const place = unit_of(out, 0, first + i);
    if constexpr (kSums) {
      float sums[Shards::kUnitElements] = {};
      for (i64 shard = 0; shard < shards; ++shard) {
        const auto term = bit_cast<Elements>(read(shard, i));
#pragma unroll
        for (int j = 0; j < Shards::kUnitElements; ++j) sums[j] += float(term.at[j]);
      }
      Elements rounded;
#pragma unroll
      for (int j = 0; j < Shards::kUnitElements; ++j) rounded.at[j] = T(sums[j]);
      *place = bit_cast<Unit>(rounded);
    } else {
      for (i64 shard = 0; shard < shards; ++shard)
        place[shard * (out.stride(1) / Shards::kUnitElements)] = read(shard, i);
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    shards(const Shards out, const Shards x, const __grid_constant__ abi::Peers<kRanks> peers,
           const abi::Message message) {
  wait_for_predecessor();
  if constexpr (kRanks == 1) {
    finish(out, 0, x.size(0) * (x.size(2) / Shards::kUnitElements),
           [&](i64 shard, u64 i) { return *unit_of(x, shard, i); });
  } else {
    Exchange<kRanks> exchange(peers, message);
    exchange.template send_each<Unit>(message.bytes, [&](int peer, u64 i) { return *unit_of(x, peer, i); });
    if (exchange.only_sends()) return;
    const bool arrived = exchange.receive();
    admit_successor();
    Unit not_numbers;
    memset(&not_numbers, 0xff, sizeof(Unit));
    finish(out, message.first_byte / sizeof(Unit), message.bytes / sizeof(Unit), [&](i64 rank, u64 i) {
      return arrived ? reinterpret_cast<const Unit*>(exchange.received(static_cast<int>(rank)))[i] : not_numbers;
    });
  }
}
