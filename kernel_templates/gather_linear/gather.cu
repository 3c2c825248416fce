// All-gathers one piece of every rank's x [B, 1, H] into the concatenation [B, R, H]. The first blocks send,
// and all blocks then copy out of the slots. If the group fails they write NaN, which the product passes on. Bound by
// the link's bandwidth.
//
// Constants: T, kRanks, kB, kH, kXLayout, kThreads.
#include "shapejit/common/exchange.cuh"

using namespace shapejit;

using Shard = Array3<T, kXLayout, kB, 1, kH>;
using Unit = Shard::Unit;

__global__ void __launch_bounds__(kThreads)
    gather(const abi::View joined, const Shard x, const __grid_constant__ abi::Peers<kRanks> peers,
           const abi::Message message) {
  wait_for_predecessor();
  Exchange<kRanks> exchange(peers, message);
  exchange.send<Unit>([&](u64 i) { return x.unit(i); });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();

  const u64 units_per_row = x.size(2) / Shard::kUnitElements;
  const u64 first_unit = message.first_byte / sizeof(Unit);
  const u32 units = message.bytes / sizeof(Unit);
  Unit not_numbers;
  memset(&not_numbers, 0xff, sizeof(Unit));

  for (u32 i = blockIdx.x * kThreads + threadIdx.x; i < units; i += gridDim.x * kThreads) {
    const u64 row = (first_unit + i) / units_per_row;
    const u64 column = (first_unit + i) % units_per_row;
    Unit* joined_row = static_cast<Unit*>(joined.data) + row * (joined.stride[0] / Shard::kUnitElements);
    copy_units<Unit, u32>(
        [&](u32 rank) { return joined_row + rank * units_per_row + column; },
        [&](u32 rank) { return arrived ? reinterpret_cast<const Unit*>(exchange.received(rank)) + i : &not_numbers; },
        0, 1, kRanks);
  }
}
