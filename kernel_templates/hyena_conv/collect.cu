// Sends the convolved sequences back to the ranks that hold their samples, multiplies what arrives by x1, and
// transposes it into the output. What does not arrive is NaN. Bound by the link's bandwidth.
//
// Constants: T, kRanks, kAccess, kOutAligned.
#include "shapejit/hyena_conv/trade.cuh"

using namespace shapejit;

template <class Sum>
__device__ __forceinline__ Quad gated(const Pack<Sum, 4>& sums, const Quad& gates) {
  if constexpr (same_type<Sum, T>) {
    return sums * gates;
  } else {
    return pack_of<T>({sums[0] * gates[0], sums[1] * gates[1], sums[2] * gates[2], sums[3] * gates[3]});
  }
}

struct Gated {
  TradedTile sums;
  Tile gates;
};

__global__ void __launch_bounds__(32 * kTradeWarps + abi::kSignalThreads, 1)
    collect(const Rows out, const Rows whole, const Rows x1, const Extent extent,
            const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  Trading pipeline(peers, flow);
  const auto fill = [&](const Part& part) {
    const Trade trade(extent, flow, part);
    trade.for_stretches([&](u32 first) {
      const Turn own = trade.first_turn(first, warp, lane);
      const auto load = [&](int passed) {
        TradedTile tile;
        trade.in_whole(Trade::later(own, passed), peers.rank).load(tile, whole);
        return tile;
      };
      trade.for_sets<kSetsInFlight<1>>(load, [&](int passed, const TradedTile& tile) {
        const Turn turn = Trade::later(own, passed);
        trade.put(pipeline.outbox(turn.peer), tile, turn, peers.rank);
      });
    });
  };
  const auto drain = [&](const Part& part, bool arrived) {
    const Trade trade(extent, flow, part);
    trade.for_stretches([&](u32 first) {
      const Turn own = trade.first_turn(first, warp, lane);
      const Turn written = trade.first_turn(first, threadIdx.x % kTradeWarps, threadIdx.x / kTradeWarps);
      const auto load = [&](int passed) {
        const Turn turn = Trade::later(own, passed);
        Gated loaded;
        trade.at_home(turn).load(loaded.gates, x1);
        loaded.sums = trade.take(pipeline.received(turn.peer), turn, turn.peer);
        return loaded;
      };
      trade.for_sets<kSetsInFlight<2>>(load, [&](int passed, const Gated& loaded) {
        Tile tile;
        Tile::for_each(
            [&](int c, int q) { tile.quads[c][q] = gated(loaded.sums.quads[c][q], loaded.gates.quads[c][q]); });
        if (!arrived) memset(&tile, 0xff, sizeof(tile));
        const auto sync = [] { Trading::sync_workers(); };
        if (first != 0 || passed != 0) sync();
        const QuadPlaces places = trade.at_home(Trade::later(written, passed));
        store_transposed<kTradeWarps, Reuse::never>(
            tile, [&](int q, int i) { return places.row<kOutAligned>(out, q, i); }, sync);
      });
    });
  };
  pipeline.run(fill, drain);
}
