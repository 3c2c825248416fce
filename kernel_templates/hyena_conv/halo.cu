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

using Kept = Wide<T>;

__global__ void __launch_bounds__(kMessageThreads)
    halo(const History history, const Rows x2, const Rows v, const Extent extent, const Filters filters,
         const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow piece) {
  const u32 reach = filters.length == 0 ? 0 : filters.length - 1;
  const u32 first = piece.first_byte / sizeof(Kept);
  const u32 count = piece.bytes / sizeof(Kept);

  Exchange<kRanks> exchange(peers, piece);
  const auto chunk_for = [&](int peer) { return chunk_wanted(peers.rank, peer, extent.chunks, kRanks); };
  exchange.send_each<Kept>([&](int peer) { return chunk_for(peer) != kNobody; },
                           [&](int peer, u32 i) {
                             const u32 row = i / reach;
                             const u32 time = (chunk_for(peer) + 1) * extent.chunk_length - reach + i % reach;
                             const auto sample = [&](const Rows& rows) {
                               return float(*address_in<T>(rows, row / extent.channels, row % extent.channels, time));
                             };
                             return Kept(product_of<T>(sample(x2), sample(v)));
                           });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();

  if (blockIdx.x == 0 && threadIdx.x == 0) *history.poison = arrived ? 0 : not_a_number();
#pragma unroll 1
  for (u32 chunk = 0; chunk < extent.chunks; ++chunk) {
    const int from = predecessor(peers.rank, chunk, kRanks);
    Kept* kept = static_cast<Kept*>(history.data) + u64{chunk} * extent.batch * extent.channels * reach + first;
#pragma unroll 1
    for (u32 i = blockIdx.x * kMessageThreads + threadIdx.x; i < count; i += gridDim.x * kMessageThreads)
      kept[i] = from == kNobody || !arrived ? Kept{} : exchange.received<Kept>(from)[i];
  }
}
