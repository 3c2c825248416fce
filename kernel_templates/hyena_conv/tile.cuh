// A warp's tile of activations, and the transposition of a block's tiles into the output.
//
// A lane holds, of each of the tile's 4 channels, two quads of 4 consecutive samples: quad q starts at 128 q + 4 lane.
// Tiles are numbered with the channels running fastest, so a block's tiles are side by side in the output's rows.
//
// Constants: T. The kernels' kAligned and kOutAligned say whether quads of samples, and of the output's channels, are
// aligned packs.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/hyena_conv/operands.cuh"

namespace shapejit {

using Quad = Pack<T, 4>;

inline constexpr int kQuadsApart = 32 * 4;
inline constexpr int kQuads = kTileSamples / kQuadsApart;

// Where a tile is. One past the last has no channels.
struct Spot {
  u32 batch, channel, chunk;
  u32 start, time;  // of its first sample: in its chunk, and in the rank's row
  int channels;     // that exist from `channel` on
  int samples;      // that exist from `start` on

  __device__ __forceinline__ Spot(const Extent& extent, u32 tile) {
    const u32 across = ceil_div<u32>(extent.channels, kTileChannels);
    const u32 along = ceil_div<u32>(extent.chunk_length, kTileSamples);
    const u32 row = tile / across / along;
    batch = row >> (extent.chunks - 1);
    chunk = row & (extent.chunks - 1);
    channel = tile % across * kTileChannels;
    start = tile / across % along * kTileSamples;
    time = chunk * extent.chunk_length + start;
    channels = batch < extent.batch ? extent.channels - channel : 0;
    samples = extent.chunk_length - start;
  }

  // Channel c of the tile, numbered from this lane's first sample.
  template <bool Aligned, class Sample = T>
  __device__ __forceinline__ Line<Sample, Aligned> line(const Rows& rows, int c) const {
    const int own = threadIdx.x % 32 * 4;
    return samples_of<Sample, Aligned>(rows, batch, channel + c, time + own, c < channels ? samples - own : -(1 << 30));
  }
};

// Entry i of each of the four quads in column q.
template <int N>
__device__ __forceinline__ Quad across(const Quad (&quads)[kTileChannels][N], int q, int i) {
  Quad quad;
#pragma unroll
  for (int w = 0; w < Quad::kWords; ++w) {
    quad.word[w] = sizeof(T) == 4 ? quads[w][q].word[i]
                                  : __byte_perm(quads[2 * w][q].word[i / 2], quads[2 * w + 1][q].word[i / 2],
                                                i % 2 == 0 ? 0x5410 : 0x7632);
  }
  return quad;
}

template <class Sample>
struct TileOf {
  Pack<Sample, 4> quads[kTileChannels][kQuads];

  template <class Visit>
  static __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kTileChannels * kQuads; ++i) visit(i / kQuads, i % kQuads);
  }

  template <bool Aligned>
  __device__ __forceinline__ void load(const Rows& rows, const Spot& spot) {
    for_each(
        [&](int c, int q) { quads[c][q] = spot.line<Aligned, Sample>(rows, c).template load<4>(q * kQuadsApart); });
  }

  template <bool Aligned>
  __device__ __forceinline__ void store(const Rows& rows, const Spot& spot) const {
    for_each([&](int c, int q) { spot.line<Aligned, Sample>(rows, c).store(q * kQuadsApart, quads[c][q]); });
  }
};

using Tile = TileOf<T>;

struct SyncBlock {
  __device__ __forceinline__ void operator()() const { __syncthreads(); }
};

// The block's first `Warps` call this, and must pass `sync` before they do so again. A thread writes the quads of lane
// threadIdx.x / Warps of warp threadIdx.x % Warps, and `row_of(q, i)` gives the Line of channels for sample i of quad
// q. The stage is the dynamic shared memory.
template <int Warps, Reuse Hint = Reuse::often, class RowOf, class Sync = SyncBlock>
__device__ __forceinline__ void store_transposed(const Tile& own, RowOf row_of, Sync sync = {}) {
  constexpr int kPitch = kTileSamples + (Warps * sizeof(Quad) < 128 ? 2 : 1);  // spreads a row over all banks
  static_assert(kPitch * 4 <= kStageElements);
  Quad* stage = dynamic_shared<Quad>();
#pragma unroll
  for (int n = 0; n < 4 * kQuads; ++n)
    stage[threadIdx.x / 32 * kPitch + 32 * n + threadIdx.x % 32] = across(own.quads, n / 4, n % 4);
  sync();

#pragma unroll
  for (int n = 0; n < 4 * kQuads; ++n)
    row_of(n / 4, n % 4).template store<Hint>(0, stage[threadIdx.x % Warps * kPitch + 32 * n + threadIdx.x / Warps]);
}

}  // namespace shapejit
