// Sends x2 * v to the ranks that convolve its channels, and lays out what arrives as whole sequences. Bound by the
// link's bandwidth.
//
// Constants: T, kRanks, kAccess.
#include "shapejit/hyena_conv/trade.cuh"

using namespace shapejit;

struct Factors {
  Tile x2, v;
};

__global__ void __launch_bounds__(32 * kTradeWarps + abi::kSignalThreads, 1)
    scatter(const Rows whole, const Rows x2, const Rows v, const Extent extent,
            const __grid_constant__ abi::Peers<kRanks> peers, const abi::Flow flow) {
  const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  Trading pipeline(peers, flow);
  const auto fill = [&](const Part& part) {
    const Trade trade(extent, flow, part);
    trade.for_stretches([&](u32 first) {
      const Turn own = trade.first_turn(first, warp, lane);
      const auto load = [&](int passed) {
        const QuadPlaces places = trade.at_home(Trade::later(own, passed));
        Factors factors;
        places.load(factors.x2, x2);
        places.load(factors.v, v);
        return factors;
      };
      trade.for_sets<kSetsInFlight<2>>(load, [&](int passed, const Factors& factors) {
        const Turn turn = Trade::later(own, passed);
        TradedTile tile;
        Tile::for_each(
            [&](int c, int q) { tile.quads[c][q] = product_of(factors.x2.quads[c][q], factors.v.quads[c][q]); });
        trade.put(pipeline.outbox(turn.peer), tile, turn, turn.peer);
      });
    });
  };
  const auto drain = [&](const Part& part, bool arrived) {
    if (!arrived) return;  // `collect` will find that too
    const Trade trade(extent, flow, part);
    trade.for_stretches([&](u32 first) {
      const Turn own = trade.first_turn(first, warp, lane);
      const auto load = [&](int passed) {
        const Turn turn = Trade::later(own, passed);
        return trade.take(pipeline.received(turn.peer), turn, peers.rank);
      };
      trade.for_sets<kSetsInFlight<1>>(load, [&](int passed, const TradedTile& tile) {
        trade.in_whole(Trade::later(own, passed), peers.rank).store(tile, whole);
      });
    });
  };
  pipeline.run(fill, drain);
}
