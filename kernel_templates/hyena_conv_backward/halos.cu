// Sends one piece of the end of each chunk's u to the rank that holds the next chunk, and of the start of its w to the
// rank with the one before, and keeps what arrives.
//
// A message has a stretch for each of the sender's chunks. Up the ranks go the first chunk's u and the second's w, and
// down the others. In zigzag the last rank's chunks are neighbours, so it is above itself. Bound by latency.
//
// Constants: T, kRanks.
#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_conv_backward/parameters.cuh"

using namespace shapejit;
using namespace shapejit::backward;

__global__ void __launch_bounds__(kMessageThreads)
    halos(const Halos kept, const __grid_constant__ Window work, const Parameters parameters,
          const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow piece) {
  const Extent& extent = work.extent;
  const u32 reach = larger(parameters.length, 1U) - 1;
  const u32 stretch = extent.batch * extent.channels * reach;
  const u32 first = piece.first_byte / sizeof(T), count = piece.bytes / sizeof(T);

  Exchange<kRanks> exchange(peers, piece);
  const auto is_neighbour = [&](int peer) { return are_neighbours(peers.rank, peer, extent.chunks, kRanks); };
  exchange.send_each<T>(is_neighbour, [&](int peer, u32 i) {
    const u32 chunk = i / stretch, row = i % stretch / reach;
    const bool is_u = (peer >= peers.rank) == (chunk == 0);
    const u32 time = chunk * extent.chunk_length + (is_u ? extent.chunk_length - reach : 0) + i % reach;
    const auto factor = [&](int input) {
      const Rows& rows = work.inputs[input + (is_u ? 0 : 2)].rows;
      return rows.data == nullptr ? 0 : float(*address_in<T>(rows, row / extent.channels, row % extent.channels, time));
    };
    return T(factor(0) * factor(1));
  });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();

  if (blockIdx.x == 0 && threadIdx.x == 0) *kept.poison = arrived ? 0 : not_a_number();
  const auto from = [&](int rank, u32 i) {
    const bool sends = arrived && rank >= 0 && are_neighbours(rank, peers.rank, extent.chunks, kRanks);
    return sends ? exchange.received<T>(rank)[i] : T{};
  };
#pragma unroll 1
  for (u32 i = blockIdx.x * kMessageThreads + threadIdx.x; i < count; i += gridDim.x * kMessageThreads) {
    const bool second = first + i >= stretch, is_last = peers.rank == kRanks - 1;
    static_cast<T*>(second ? kept.after : kept.before)[first + i] = from(peers.rank - 1, i);
    // What the last rank sends itself is for its other chunk.
    const bool other = is_last && extent.chunks == 2;
    const u32 place = !other ? first + i : second ? first + i - stretch : first + i + stretch;
    static_cast<T*>(second != other ? kept.before : kept.after)[place] = from(peers.rank + (is_last ? 0 : 1), i);
  }
}
