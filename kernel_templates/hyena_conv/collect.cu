// Sends the convolved sequences back to the ranks that hold their samples, multiplies what arrives by x1, and
// transposes it into the output. What does not arrive is NaN. Bound by the link's bandwidth.
//
// Constants: T, kRanks, kAligned, kOutAligned.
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
  const u32 warp = threadIdx.x / 32;
  Trading pipeline(peers, flow);
  const auto fill = [&](const Part& part) {
    const Trade trade(extent, flow, part);
    trade.for_stretches([&](u32 first) {
      const Turn own = trade.first_turn(first, warp);
      const auto load = [&](int passed) {
        TradedTile tile;
        tile.load<kAligned, Reuse::never>(whole, trade.in_whole(Trade::later(own, passed), peers.rank));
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
      const Turn own = trade.first_turn(first, warp), written = trade.first_turn(first, threadIdx.x % kTradeWarps);
      const auto load = [&](int passed) {
        const Turn turn = Trade::later(own, passed);
        Gated loaded;
        loaded.gates.load<kAligned, Reuse::never>(x1, trade.at_home(turn));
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
        store_transposed<kTradeWarps, kOutAligned, Reuse::never>(out, tile,
                                                                 trade.at_home(Trade::later(written, passed)), sync);
      });
    });
  };
  pipeline.run(fill, drain);
}
