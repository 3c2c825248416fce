// An all-to-all exchange of rows in workspace. What does not arrive is NaN. Bound by the link's bandwidth.
//
// Constants: kRanks.
#include "shapejit/common/pipeline.cuh"
#include "shapejit/hyena_conv_backward/parameters.cuh"

using namespace shapejit;
using namespace shapejit::backward;

// Where the units of a part lie.
template <class Unit>
class Places {
 public:
  __device__ __forceinline__ Places(const Trade& trade, const Part& part)
      : trade_(trade),
        per_chunk_(larger<u32>(trade.chunk_bytes / sizeof(Unit), 1)),
        first_chunk_(part.first<Unit>() / per_chunk_),
        skipped_(part.first<Unit>() % per_chunk_) {}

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

using Trading = Pipeline<kRanks, 32 * kTradeWarps>;

template <class Unit>
__device__ __forceinline__ void fill(const Trading& pipeline, const Trade& route, const Part& part) {
  const Places<Unit> places(route, part);
  pipeline.send_each<Unit>(part, [&](int peer, u64 i) { return *places.at(route.from, peer, i - part.first<Unit>()); });
}

template <class Unit>
__device__ __forceinline__ void drain(const Trading& pipeline, const Trade& route, const Part& part, bool arrived) {
  const Places<Unit> places(route, part);
  pipeline.receive_each<Unit>(part, arrived, [&](int peer, u64 i, const Unit& value) {
    *places.at(route.to, peer, i - part.first<Unit>()) = value;
  });
}

__global__ void __launch_bounds__(32 * kTradeWarps + abi::kSignalThreads, 1)
    trade(const __grid_constant__ Trade route, const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  using Half = unsigned short;
  const bool chunked = route.chunk_bytes % sizeof(Chunk) == 0;
  Trading pipeline(peers, flow);
  pipeline.run(
      [&](const Part& part) { chunked ? fill<Chunk>(pipeline, route, part) : fill<Half>(pipeline, route, part); },
      [&](const Part& part, bool arrived) {
        chunked ? drain<Chunk>(pipeline, route, part, arrived) : drain<Half>(pipeline, route, part, arrived);
      });
}
