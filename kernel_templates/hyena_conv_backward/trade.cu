// One piece of an all-to-all exchange of rows in workspace. If the group has failed, what should arrive is NaN. Bound
// by the link's bandwidth.
//
// Constants: kRanks.
#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_conv_backward/parameters.cuh"

using namespace shapejit;
using namespace shapejit::backward;

// Where the units of this piece lie.
template <class Unit>
class Places {
 public:
  __device__ __forceinline__ Places(const Trade& trade, const abi::Message& piece)
      : trade_(trade),
        per_chunk_(larger<u32>(trade.chunk_bytes / sizeof(Unit), 1)),
        first_chunk_(piece.first_byte / sizeof(Unit) / per_chunk_),
        skipped_(piece.first_byte / sizeof(Unit) % per_chunk_) {}

  __device__ __forceinline__ Unit* at(const TradeEnd& end, int peer, u32 unit) const {
    const u32 chunk = first_chunk_ + (skipped_ + unit) / per_chunk_;
    const i64 in_row = (chunk & (trade_.chunks - 1)) == 0 ? peer * end.peer_stride
                       : end.whole                        ? (2 * kRanks - 1 - peer) * end.peer_stride
                                                          : peer * end.peer_stride + trade_.chunk_bytes;
    return reinterpret_cast<Unit*>(static_cast<char*>(end.data) + (chunk >> (trade_.chunks - 1)) * end.row_stride +
                                   in_row) +
           (skipped_ + unit) % per_chunk_;
  }

 private:
  const Trade& trade_;
  u32 per_chunk_, first_chunk_, skipped_;
};

template <class Unit>
__device__ __forceinline__ void carry(const Trade& route, const abi::Peers<kRanks>& peers, const abi::Message& piece) {
  const Places<Unit> places(route, piece);
  const u32 count = piece.bytes / sizeof(Unit);
  wait_for_predecessor();
  Exchange<kRanks> exchange(peers, piece);
  exchange.send_parts([&](int peer, char* slot, u32 part) {
    if (!exchange.healthy()) return;
    copy_units<Unit, u32>([&](u32 i) { return reinterpret_cast<Unit*>(slot) + i; },
                          [&](u32 i) { return places.at(route.from, peer, i); }, part * kMessageThreads + threadIdx.x,
                          exchange.parts() * kMessageThreads, count);
  });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();

#pragma unroll 1
  for (u32 job = blockIdx.x; job < kRanks * exchange.parts(); job += gridDim.x) {
    const int peer = job % kRanks;
    const u32 first = job / kRanks * kMessageThreads + threadIdx.x, step = exchange.parts() * kMessageThreads;
    const auto kept = [&](u32 i) { return places.at(route.to, peer, i); };
    const auto landed = [&](u32 i) { return reinterpret_cast<const Unit*>(exchange.received(peer)) + i; };
    if (arrived) copy_units<Unit, u32>(kept, landed, first, step, count);
#pragma unroll 1
    for (u32 i = first; i < count && !arrived; i += step) memset(kept(i), 0xff, sizeof(Unit));
  }
}

__global__ void __launch_bounds__(kMessageThreads)
    trade(const __grid_constant__ Trade route, const __grid_constant__ abi::Peers<kRanks> peers,
          const abi::Message piece) {
  route.chunk_bytes % sizeof(Chunk) == 0 ? carry<Chunk>(route, peers, piece)
                                         : carry<unsigned short>(route, peers, piece);
}
