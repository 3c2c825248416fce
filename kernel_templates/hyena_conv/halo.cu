// Sends one piece of the end of each chunk's x2 * v to the rank that holds the next chunk, and keeps what arrives as
// the history of this rank's chunks.
//
// First chunks follow each other up the ranks, and second chunks, in zigzag, down again; the last rank holds two that
// are neighbours. So no rank sends two ends to one peer. Bound by latency.
//
// Constants: T, kRanks.
#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_conv/operands.cuh"

using namespace shapejit;

using Kept = Pack<Wide<T>, 4>;

// Quad `number` of the history that the end of a chunk makes. It runs on from one channel into the next.
__device__ __forceinline__ Kept quad_of(const Rows& x2, const Rows& v, const Extent& extent, u32 reach, u32 chunk,
                                        u32 number) {
  const u32 start = (chunk + 1) * extent.chunk_length - reach, row = 4 * number / reach;
  u32 batch = row / extent.channels, channel = row % extent.channels, sample = 4 * number % reach;
  float signal[4], factors[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    signal[i] = batch < extent.batch ? float(*address_in<T>(x2, batch, channel, start + sample)) : 0;
    factors[i] = batch < extent.batch ? float(*address_in<T>(v, batch, channel, start + sample)) : 0;
    sample = sample + 1 < reach ? sample + 1 : 0;
    channel = sample != 0 ? channel : channel + 1 < extent.channels ? channel + 1 : 0;
    batch += (sample | channel) == 0 ? 1 : 0;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) signal[i] = product_of<T>(signal[i], factors[i]);
  return pack_of<Wide<T>>(signal);
}

__global__ void __launch_bounds__(kMessageThreads, 1)
    halo(const History history, const Rows x2, const Rows v, const Extent extent, const Filters filters,
         const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow piece) {
  const u32 first = piece.first_byte / sizeof(Kept);
  const u32 count = piece.bytes / sizeof(Kept);

  Exchange<kRanks> exchange(peers, piece);
  const auto chunk_for = [&](int peer) { return chunk_wanted(peers.rank, peer, extent.chunks, kRanks); };
  exchange.send_each<Kept>(
      [&](int peer) { return chunk_for(peer) != kNobody; },
      [&](int peer, u32 i) { return quad_of(x2, v, extent, reach_of(filters), chunk_for(peer), i); });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();

  if (blockIdx.x == 0 && threadIdx.x == 0) *history.poison = arrived ? 0 : not_a_number();
#pragma unroll 1
  for (u32 i = blockIdx.x * kMessageThreads + threadIdx.x; i < count; i += gridDim.x * kMessageThreads) {
    Kept quads[2]{};
#pragma unroll
    for (u32 chunk = 0; chunk < 2; ++chunk) {
      const int from = predecessor(peers.rank, chunk, kRanks);
      if (chunk < extent.chunks && from != kNobody && arrived) quads[chunk] = exchange.received<Kept>(from)[i];
    }
#pragma unroll
    for (u32 chunk = 0; chunk < 2; ++chunk) {
      if (chunk < extent.chunks)
        static_cast<Kept*>(history.data)[chunk * (history.chunk_pitch / 4) + first + i] = quads[chunk];
    }
  }
}
