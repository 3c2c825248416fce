// All-gathers one piece of every rank's share of short filters and their biases, as f32. A rank's payload is its taps,
// then its biases. Bound by latency.
//
// Constants: H, kRanks.
#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_conv/operands.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(kMessageThreads)
    share(const Filters all, const Filters own, const Extent extent, const __grid_constant__ abi::Peers<kRanks> peers,
          const abi::Flow piece) {
  const u32 channels = extent.channels / kRanks;
  const u64 taps = channels == 0 ? 0 : u64{channels / own.group_dim} * own.length;

  Exchange<kRanks> exchange(peers, piece);
  exchange.send<float>([&](u64 i) {
    return i < taps ? taps_of<H, false>(own, i / own.length, 0).value(i % own.length) : bias_of(own, i - taps);
  });
  if (exchange.only_sends()) return;
  // If the group has failed, `halo` will find that too.
  const bool arrived = exchange.receive();
  admit_successor();
  if (!arrived) return;

  const u32 count = piece.bytes / sizeof(float);
#pragma unroll 1
  for (u32 job = blockIdx.x * kMessageThreads + threadIdx.x; job < kRanks * count; job += gridDim.x * kMessageThreads) {
    const u32 rank = job / count;
    const u64 i = piece.first_byte / sizeof(float) + job % count;
    float* place = i < taps ? static_cast<float*>(all.taps) + rank * taps + i
                            : static_cast<float*>(all.bias) + rank * channels + (i - taps);
    *place = exchange.received<float>(rank)[job % count];
  }
}
