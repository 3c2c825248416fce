// What the two all-to-all exchanges of a long convolution share. Each rank convolves the whole sequence for an equal
// share of the channels. What it sends to a peer is the tiles of abi.cuh's Traded. Only the quads that exist cross, so
// for NCCL they lie in a slot without gaps. All else that these kernels load and store is offered for eviction, so that
// the slots stay in the L2.
//
// Constants: T, kRanks, and kAccess to the samples of every tensor.
#pragma once

#include "shapejit/common/pipeline.cuh"
#include "shapejit/hyena_conv/tile.cuh"

namespace shapejit {

constexpr bool kAligned = kAccess == kTimePacks;

using TradedTile = TileOf<Wide<T>>;
using Trading = Pipeline<kRanks, 32 * kTradeWarps>;

// A lane's quads in a tile of one peer's message.
struct Turn {
  int peer;
  u32 number;   // from the first of its part
  u32 channel;  // in a share; beyond any if there is no tile
  int quads;    // that exist of each channel, from the tile's first on
  struct {
    u32 chunk, start;  // of all batch rows' chunks, and in that
  } at[kQuads];
};

// The same in a tensor.
struct QuadPlaces {
  u32 channel;
  int channels;  // that exist from `channel` on
  u32 batch[kQuads], time[kQuads];
  int samples[kQuads];  // that exist from `time` on

  template <class Sample>
  __device__ __forceinline__ Line<Sample, kAligned> line(Rows rows, int c, int q) const {
    rows.time_stride = step_of<kAccess>(rows.time_stride);
    return samples_of<Sample, kAligned>(rows, batch[q], channel + c, time[q], c < channels ? samples[q] : 0);
  }

  template <class Sample>
  __device__ __forceinline__ void load(TileOf<Sample>& tile, const Rows& rows) const {
    tile.for_each([&](int c, int q) { tile.quads[c][q] = line<Sample>(rows, c, q).template load<4, Reuse::never>(0); });
  }

  template <class Sample>
  __device__ __forceinline__ void store(const TileOf<Sample>& tile, const Rows& rows) const {
    tile.for_each([&](int c, int q) { line<Sample>(rows, c, q).template store<Reuse::never>(0, tile.quads[c][q]); });
  }

  // The channels of sample i of quad q.
  template <bool Aligned>
  __device__ __forceinline__ Line<T, Aligned> row(const Rows& rows, int q, int i) const {
    return {address_in<T>(rows, batch[q], channel, time[q]) + i * rows.time_stride, rows.channel_stride,
            i < samples[q] ? channels : 0};
  }
};

// One part of the messages. Its tiles go to the warps in sets: the same few tiles of several peers.
class Trade {
 public:
  __device__ __forceinline__ Trade(const Extent& extent, const abi::Flow& flow, const Part& part)
      : extent_(extent),
        traded_(traded_of(extent, kRanks)),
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

  // A lane's turn in the first set of a stretch.
  __device__ __forceinline__ Turn first_turn(u32 first, u32 warp, u32 lane) const {
    constexpr u32 kTileQuads = Traded::kTileQuads;
    const u32 number = first + (warp & ((1 << span_bits_) - 1));
    const u32 along = (first_ + number) / tiles_across(traded_), each = traded_.chunk_quads;
    Turn turn{static_cast<int>(warp >> span_bits_), number,
              number < tiles_ ? (first_ + number) % tiles_across(traded_) * kTileChannels : kNoChannel,
              static_cast<int>(least<u64>(traded_.quads - u64{along} * kTileQuads, kTileQuads))};
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      // The quad's number may not fit 32 bits, so whole chunks are set aside first.
      const u32 quad = along % each * kTileQuads + 32 * q + lane;
      turn.at[q] = {along / each * kTileQuads + quad / each, quad % each * 4};
    }
    return turn;
  }

  // The same, so many peers on. Beyond the last peer it has no channels.
  static __device__ __forceinline__ Turn later(Turn turn, int peers) {
    if (turn.peer + peers >= kRanks) turn.channel = kNoChannel;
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
  __device__ __forceinline__ QuadPlaces at_home(const Turn& turn) const {
    QuadPlaces places = of_share(turn, turn.peer, 0, 1);
    places.channel += turn.peer * traded_.share;
    return places;
  }

  // A tile of the peer's samples in the whole sequences of this rank, `owner`.
  __device__ __forceinline__ QuadPlaces in_whole(const Turn& turn, int owner) const {
    return of_share(turn, owner, turn.peer, 2 * kRanks - 1 - turn.peer);
  }

  // These move a tile of `owner`'s channels to and from a slot.
  __device__ __forceinline__ void put(char* slot, const TradedTile& tile, const Turn& turn, int owner) const {
    Wide<T>* const first = in_slot(slot, turn, owner);
    tile.for_each([&](int c, int q) {
      slot_line(first, turn, owner, c).template store<Reuse::once>(q * kQuadsApart, tile.quads[c][q]);
    });
  }
  __device__ __forceinline__ TradedTile take(char* slot, const Turn& turn, int owner) const {
    Wide<T>* const first = in_slot(slot, turn, owner);
    TradedTile tile;
    tile.for_each(
        [&](int c, int q) { tile.quads[c][q] = slot_line(first, turn, owner, c).template load<4>(q * kQuadsApart); });
    return tile;
  }

 private:
  static constexpr u32 kTileBytes = kTileElements * sizeof(Wide<T>);
  static constexpr u32 kNoChannel = 1 << 30;

  __device__ __forceinline__ int channels_of(const Turn& turn, int owner) const {
    return least<int>(traded_.channels - owner * traded_.share, traded_.share) - static_cast<int>(turn.channel);
  }

  // The rank's two chunks are so many chunks into the tensor.
  __device__ __forceinline__ QuadPlaces of_share(const Turn& turn, int owner, u32 first, u32 second) const {
    QuadPlaces places{turn.channel, channels_of(turn, owner)};
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const auto [chunk, start] = turn.at[q];
      places.batch[q] = chunk >> (extent_.chunks - 1);
      places.time[q] = ((chunk & (extent_.chunks - 1)) == 0 ? first : second) * extent_.chunk_length + start;
      places.samples[q] = places.batch[q] < extent_.batch ? extent_.chunk_length - start : 0;
    }
    return places;
  }

  __device__ __forceinline__ Wide<T>* in_slot(char* slot, const Turn& turn, int owner) const {
    u32 before = offset_ / sizeof(Wide<T>) + turn.number * kTileElements;
    if (gapless_) before = 4 * quads_between(extent_, first_ - offset_ / kTileBytes, first_ + turn.number, owner);
    return reinterpret_cast<Wide<T>*>(slot) + before + threadIdx.x % 32 * 4;
  }

  __device__ __forceinline__ Line<Wide<T>, true> slot_line(Wide<T>* first, const Turn& turn, int owner, int c) const {
    const int samples = 4 * turn.quads - static_cast<int>(threadIdx.x % 32 * 4);
    return {first + c * 4 * turn.quads, 1, c < channels_of(turn, owner) ? samples : 0};
  }

  static __device__ __noinline__ u32 quads_between(Extent extent, u32 first, u32 tile, int owner) {
    const Traded traded = traded_of(extent, kRanks);
    return static_cast<u32>(quads_before(traded, owner, tile) - quads_before(traded, owner, first));
  }

  const Extent& extent_;
  Traded traded_;
  u32 first_, tiles_, offset_;
  u32 span_bits_;  // a set has 2^this tiles of each peer
  bool gapless_;
};

// The sets whose loads overlap, if each loads so many tiles. Registers set the limit.
template <int Tiles>
inline constexpr int kSetsInFlight = kAligned && sizeof(Wide<T>) == 2 && Tiles == 1 ? 2 : 1;

}  // namespace shapejit
