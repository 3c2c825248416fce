// Sends one piece of x2 * v to the ranks that convolve its channels, and lays out what arrives as whole sequences.
// Bound by the link's bandwidth.
//
// Constants: T, kRanks, kAligned.
#include "shapejit/hyena_conv/trade.cuh"

using namespace shapejit;

__global__ void __launch_bounds__(32 * kTradeWarps, 1)
    scatter(const Rows whole, const Rows x2, const Rows v, const Extent extent,
            const __grid_constant__ abi::Peers<kRanks> peers, const abi::Message piece) {
  const Trade trade(extent, piece);
  wait_for_predecessor();
  Exchange<kRanks> exchange(peers, piece);
  exchange.send_parts([&](int owner, char* slot, u32 part) {
    trade.for_part(part, exchange.parts(), [&](u32 number) {
      const Spot spot = trade.at_home(number, owner);
      Tile signal, factors;
      signal.load<kAligned>(x2, spot);
      factors.load<kAligned>(v, spot);
      TradedTile tile;
      Tile::for_each([&](int c, int q) { tile.quads[c][q] = product_of(signal.quads[c][q], factors.quads[c][q]); });
      if (exchange.healthy()) trade.put(slot, tile, number, owner, spot);
    });
  });
  if (exchange.only_sends()) return;
  // If the group has failed, `collect` will find that too.
  const bool arrived = exchange.receive();
  admit_successor();
  if (!arrived) return;

  trade.for_received([&](int holder, u32 first) {
    const u32 number = first + threadIdx.x / 32;
    const Spot spot = trade.in_whole(number, peers.rank, holder);
    TradedTile tile;
    trade.take(tile, exchange.received(holder), number, peers.rank, spot);
    tile.store<kAligned>(whole, spot);
  });
}
