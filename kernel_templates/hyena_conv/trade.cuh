// What the two all-to-all exchanges of a long convolution share. Each rank convolves the whole sequence for an equal
// share of the channels. What it sends to a peer is tiles, numbered as if that share were all the channels. In a slot
// they lie without gaps, so only what exists of them crosses.
//
// Constants: T, kRanks, kAligned.
#pragma once

#include "shapejit/common/exchange.cuh"
#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

using TradedTile = TileOf<Wide<T>>;

class Trade {
 public:
  __device__ __forceinline__ Trade(const Extent& extent, const abi::Message& piece)
      : share_{extent.batch, ceil_div<u32>(extent.channels, kRanks), extent.chunks, extent.chunk_length},
        channels_(extent.channels),
        first_(piece.first_byte / kTileBytes),
        tiles_(piece.bytes / kTileBytes),
        origin_(first_ == 0 ? Corner{} : corner_of(0)) {}

  // Tiles are numbered from the first of this piece.
  __device__ __forceinline__ u32 tiles() const { return tiles_; }
  __device__ __forceinline__ u32 all_tiles() const { return tile_count(share_); }
  __device__ __forceinline__ bool is_last_piece() const { return first_ + tiles_ == all_tiles(); }
  __device__ __forceinline__ void take_all_pieces() {
    first_ = 0;
    tiles_ = all_tiles();
  }

  // A tile of `owner`'s channels in this rank's activations.
  __device__ __forceinline__ Spot at_home(u32 tile, int owner) const {
    Spot spot = of_share(tile, owner);
    spot.channel += owner * share_.channels;
    return spot;
  }

  // A tile of `holder`'s samples in the whole sequences of this rank, `owner`.
  __device__ __forceinline__ Spot in_whole(u32 tile, int owner, int holder) const {
    Spot spot = of_share(tile, owner);
    spot.time = (spot.chunk == 0 ? holder : 2 * kRanks - 1 - holder) * share_.chunk_length + spot.start;
    return spot;
  }

  // Calls visit(tile) for this warp's tiles of one part of a message.
  template <class Visit>
  __device__ __forceinline__ void for_part(u32 part, u32 parts, Visit visit) const {
    const u32 each = ceil_div(tiles_, parts);
#pragma unroll 1
    for (u32 tile = part * each + threadIdx.x / 32; tile < least((part + 1) * each, tiles_); tile += kTradeWarps)
      visit(tile);
  }

  // Calls visit(peer, first) for this block's sets of a tile for each warp.
  template <class Visit>
  __device__ __forceinline__ void for_received(Visit visit) const {
#pragma unroll 1
    for (u32 job = blockIdx.x; job < kRanks * ceil_div<u32>(tiles_, kTradeWarps); job += gridDim.x)
      visit(job % kRanks, job / kRanks * kTradeWarps);
  }

  // These move tile `number` of `owner`'s channels, which is at `spot`, to and from a slot.
  __device__ __forceinline__ void put(char* slot, const TradedTile& tile, u32 number, int owner,
                                      const Spot& spot) const {
    const Rows rows = in_slot(slot, number, owner, spot);
    whole_quads() ? tile.store<true>(rows, spot) : tile.store<false>(rows, spot);
  }
  __device__ __forceinline__ void take(TradedTile& tile, char* slot, u32 number, int owner, const Spot& spot) const {
    const Rows rows = in_slot(slot, number, owner, spot);
    whole_quads() ? tile.load<true>(rows, spot) : tile.load<false>(rows, spot);
  }

 private:
  static constexpr u32 kTileBytes = kTileElements * sizeof(Wide<T>);

  __device__ __forceinline__ bool whole_quads() const { return kAligned || share_.chunk_length % 4 == 0; }

  __device__ __forceinline__ Corner corner_of(u32 tile) const {
    const Spot spot(share_, first_ + tile);
    return {spot.batch * share_.chunks + spot.chunk, spot.start, spot.channel};
  }

  __device__ __forceinline__ Rows in_slot(char* slot, u32 number, int owner, const Spot& spot) const {
    const Extent all{share_.batch, channels_, share_.chunks, share_.chunk_length};
    const auto before = static_cast<u32>(samples_before(all, kRanks, owner, corner_of(number)) -
                                         samples_before(all, kRanks, owner, origin_));
    const i64 pitch = least(spot.samples, kTileSamples);
    return {reinterpret_cast<Wide<T>*>(slot) + before - (spot.channel * pitch + spot.time), 0, pitch, 1};
  }

  __device__ __forceinline__ Spot of_share(u32 tile, int owner) const {
    Spot spot(share_, first_ + tile);
    const int beyond = (owner + 1) * share_.channels - channels_;
    spot.channels = tile < tiles_ ? spot.channels - (beyond > 0 ? beyond : 0) : 0;
    return spot;
  }

  Extent share_;
  u32 channels_, first_, tiles_;
  Corner origin_;  // of this piece
};

}  // namespace shapejit
