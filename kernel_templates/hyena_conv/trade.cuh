// What the two all-to-all exchanges of a long convolution share. Each rank convolves the whole sequence for an equal
// share of the channels. What it sends to a peer is tiles, numbered as if that share were all the channels. Only what
// exists of them crosses, so for NCCL they lie in a slot without gaps. All else that these kernels load and store is
// offered for eviction, so that the slots stay in the L2.
//
// Constants: T, kRanks, kAligned.
#pragma once

#include "shapejit/common/pipeline.cuh"
#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

using TradedTile = TileOf<Wide<T>>;
using Trading = Pipeline<kRanks, 32 * kTradeWarps>;

// A warp's tile of one peer's message.
struct Turn {
  int peer;
  u32 number;  // from the first of its part
  Spot spot;   // in a share of the channels
};

// One part of the messages. Its tiles go to the warps in sets: the same few tiles of several peers.
class Trade {
 public:
  __device__ __forceinline__ Trade(const Extent& extent, const abi::Flow& flow, const Part& part)
      : share_{extent.batch, ceil_div<u32>(extent.channels, kRanks), extent.chunks, extent.chunk_length},
        channels_(extent.channels),
        first_(part.first_byte / kTileBytes),
        tiles_(part.bytes / kTileBytes),
        offset_(part.offset),
        span_bits_(32 - __clz(least<u32>(tiles_, kTradeWarps) - 1)),
        gapless_(flow.phase != abi::Phase::whole) {}

  // Calls `visit(first)` for each stretch of tiles that makes sets.
  template <class Visit>
  __device__ __forceinline__ void for_stretches(Visit visit) const {
#pragma unroll 1
    for (u32 first = 0; first < tiles_; first += kTradeWarps) visit(first);
  }

  // A warp's turn in the first set of a stretch.
  __device__ __forceinline__ Turn first_turn(u32 first, u32 warp) const {
    const u32 number = first + (warp & ((1 << span_bits_) - 1));
    Turn turn{static_cast<int>(warp >> span_bits_), number, Spot(share_, first_ + number)};
    if (number >= tiles_) turn.spot.channels = 0;
    return turn;
  }

  // The same, so many peers on. Beyond the last peer it has no channels.
  static __device__ __forceinline__ Turn later(Turn turn, int peers) {
    if (turn.peer + peers >= kRanks) turn.spot.channels = 0;
    turn.peer = least<int>(turn.peer + peers, kRanks - 1);
    return turn;
  }

  // Calls `store(peers, load(peers))` for every set of a stretch, where `peers` are those before the set.
  template <int InFlight, class Load, class Store>
  __device__ __forceinline__ void for_sets(Load load, Store store) const {
    const int step = kTradeWarps >> span_bits_;
#pragma unroll 1
    for (int peers = 0; peers < kRanks; peers += InFlight * step) {
      decltype(load(0)) loaded[InFlight];
#pragma unroll
      for (int n = 0; n < InFlight; ++n) loaded[n] = load(peers + n * step);
#pragma unroll
      for (int n = 0; n < InFlight; ++n) store(peers + n * step, loaded[n]);
    }
  }

  // A tile of the peer's channels in this rank's activations.
  __device__ __forceinline__ Spot at_home(const Turn& turn) const {
    Spot spot = of_share(turn, turn.peer);
    spot.channel += turn.peer * share_.channels;
    return spot;
  }

  // A tile of the peer's samples in the whole sequences of this rank, `owner`.
  __device__ __forceinline__ Spot in_whole(const Turn& turn, int owner) const {
    Spot spot = of_share(turn, owner);
    spot.time = (spot.chunk == 0 ? turn.peer : 2 * kRanks - 1 - turn.peer) * share_.chunk_length + spot.start;
    return spot;
  }

  // These move a tile of `owner`'s channels to and from a slot.
  __device__ __forceinline__ void put(char* slot, const TradedTile& tile, const Turn& turn, int owner) const {
    const Rows rows = in_slot(slot, turn, owner);
    const Spot spot = at_origin(turn, owner);
    whole_quads() ? tile.store<true, Reuse::once>(rows, spot) : tile.store<false>(rows, spot);
  }
  __device__ __forceinline__ TradedTile take(char* slot, const Turn& turn, int owner) const {
    const Rows rows = in_slot(slot, turn, owner);
    const Spot spot = at_origin(turn, owner);
    TradedTile tile;
    whole_quads() ? tile.load<true>(rows, spot) : tile.load<false>(rows, spot);
    return tile;
  }

 private:
  static constexpr u32 kTileBytes = kTileElements * sizeof(Wide<T>);

  __device__ __forceinline__ bool whole_quads() const { return kAligned || share_.chunk_length % 4 == 0; }

  __device__ __forceinline__ Rows in_slot(char* slot, const Turn& turn, int owner) const {
    u32 before = offset_ / sizeof(Wide<T>) + turn.number * kTileElements;
    if (gapless_)
      before = samples_between(share_, channels_, first_ - offset_ / kTileBytes, first_ + turn.number, owner);
    return {reinterpret_cast<Wide<T>*>(slot) + before, 0, least(turn.spot.samples, kTileSamples), 1};
  }

  static __device__ __noinline__ u32 samples_between(Extent share, u32 channels, u32 first, u32 tile, int owner) {
    const auto before = [&](u32 number) {
      const Spot spot(share, number);
      return samples_before({share.batch, channels, share.chunks, share.chunk_length}, kRanks, owner,
                            {spot.batch * share.chunks + spot.chunk, spot.start, spot.channel});
    };
    return static_cast<u32>(before(tile) - before(first));
  }

  __device__ __forceinline__ Spot of_share(const Turn& turn, int owner) const {
    Spot spot = turn.spot;
    spot.channels -= larger<int>((owner + 1) * share_.channels - channels_, 0);
    return spot;
  }

  __device__ __forceinline__ Spot at_origin(const Turn& turn, int owner) const {
    Spot spot = of_share(turn, owner);
    spot.batch = spot.channel = spot.time = 0;
    return spot;
  }

  Extent share_;
  u32 channels_, first_, tiles_, offset_;
  u32 span_bits_;  // a set has 2^this tiles of each peer
  bool gapless_;
};

// The sets whose loads overlap, if each loads so many tiles. Registers set the limit.
template <int Tiles>
inline constexpr int kSetsInFlight = kAligned && sizeof(Wide<T>) == 2 && Tiles == 1 ? 2 : 1;

}  // namespace shapejit
