// Sends one piece of the convolved sequences back to the ranks that hold their samples, multiplies what arrives by x1,
// and transposes it into the output. Bound by the link's bandwidth.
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

__global__ void __launch_bounds__(32 * kTradeWarps, 1)
    collect(const Rows out, const Rows whole, const Rows x1, const Extent extent,
            const __grid_constant__ abi::Peers<kRanks> peers, const abi::Message piece) {
  Trade trade(extent, piece);
  wait_for_predecessor();
  Exchange<kRanks> exchange(peers, piece);
  exchange.send_parts([&](int holder, char* slot, u32 part) {
    trade.for_part(part, exchange.parts(), [&](u32 number) {
      const Spot spot = trade.in_whole(number, peers.rank, holder);
      TradedTile tile;
      tile.load<kAligned>(whole, spot);
      if (exchange.healthy()) trade.put(slot, tile, number, peers.rank, spot);
    });
  });
  if (exchange.only_sends()) return;
  const bool arrived = exchange.receive();
  admit_successor();
  if (!arrived) {
    // A failed group stays failed, so the last piece can answer for all.
    if (!trade.is_last_piece()) return;
    trade.take_all_pieces();
  }

  trade.for_received([&](int owner, u32 first) {
    const u32 number = first + threadIdx.x / 32;
    const Spot spot = trade.at_home(number, owner);
    Tile tile;
    if (arrived) {
      TradedTile sums;
      trade.take(sums, exchange.received(owner), number, owner, spot);
      tile.load<kAligned>(x1, spot);
      Tile::for_each([&](int c, int q) { tile.quads[c][q] = gated(sums.quads[c][q], tile.quads[c][q]); });
    } else {
      memset(&tile, 0xff, sizeof(tile));
    }
    __syncthreads();
    store_transposed<kTradeWarps, kOutAligned>(out, tile, trade.at_home(first + threadIdx.x % kTradeWarps, owner));
  });
}
