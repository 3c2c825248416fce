// Products of a filter's 16 by 16 Toeplitz blocks with tiles of samples in shared memory, by one warp.
//
// Samples come in lines of 16. A tile is 8 lines, which are the columns of a product: neighbours in one channel, or the
// same line of 8 channels. Block n multiplies what lies n lines before each tile, until that is before the sequence.
// Tiles are counted from the end, so the last drops out first. Rows are permuted so that a lane's operand is quad
// lane % 4 of column lane / 4, and its sums are samples 2 (lane / 4) and the next of columns 2 (lane % 4) and the next.
//
// Constants: H.
#pragma once

#include "shapejit/common/memory.cuh"
#include "shapejit/common/mma.cuh"
#include "shapejit/hyena_conv/operands.cuh"
#include "shapejit/hyena_conv/terms.cuh"

namespace shapejit {

using TileSums = float[kSegmentTiles][4];

// Which lines get sums.
struct Lines {
  int own, all;  // those, and with them the ones before them
  int quad;      // where in the dynamic shared memory this lane's operand of the first tile is
  int zeros;     // the same for a quad that stands for all before the sequence
};

// The taps of kHeldBlocks neighbouring Toeplitz blocks, in a warp's shared memory.
template <class Half>
class TapBlocks {
  using Split = Terms<Half>;
  static constexpr int kOwn = (kHeldBlocks + 1) / 2;  // taps that each lane prepares

 public:
  using Entries = Pack<Half, 4>;  // two neighbours

  // For each term, taps k and k - 1, from 16 before the first block's diagonal on.
  struct Shared {
    Entries entries[Split::kCount][16 * kOwn];
  };

  __device__ __forceinline__ explicit TapBlocks(Shared& shared) : shared_(shared) {}

  // Adds what the terms lose to `loss`, and widens `scale` to these taps.
  __device__ __forceinline__ void load(const Filters& filters, u32 taps_used, u32 filter, int block, TapScale& scale,
                                       Loss& loss) {
    const int lane = threadIdx.x % 32, first = 16 * (block - 1) + kOwn * lane;
    const auto line = taps_of<H, false>(filters, filter, first);
    u64 address = reinterpret_cast<u64>(line.data);
    H loaded[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i, address += line.stride * sizeof(H))
      loaded[i] = load_if<H>(static_cast<u32>(first + i) < taps_used, address);
    float taps[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) taps[i] = float(loaded[i]);
    if constexpr (Split::kScaled) {
#pragma unroll
      for (const float tap : taps) scale.include(tap);
      scale.agree();
    }

    Split pairs[kOwn / 2];
    const float factor = Split::kScaled ? scale.factor() : 1;
    float own_loss = 0;
#pragma unroll
    for (int i = 0; i < kOwn; i += 2) {
      pairs[i / 2] = Split::of(taps[i] * factor, taps[i + 1] * factor);
      if (kOwn * lane + i >= 16) own_loss += pairs[i / 2].lost(0, taps[i]) + pairs[i / 2].lost(1, taps[i + 1]);
    }
    if constexpr (Split::kCut) {
      float size = 0;
#pragma unroll
      for (const float tap : taps) size = fmaxf(size, fabsf(tap));
      loss.add(own_loss, Loss::rank_of(size, least<u32>(larger(first + kOwn, 0), taps_used & ~1U)));
    }
    __syncwarp();
#pragma unroll
    for (int t = 0; t < Split::kCount; ++t) {
      u32 earlier = __shfl_up_sync(~0U, pairs[kOwn / 2 - 1].word[t], 1);
#pragma unroll
      for (int i = 0; i < kOwn; i += 2) {
        const u32 pair = pairs[i / 2].word[t];
        shared_.entries[t][kOwn / 2 * lane + i / 2] = {__byte_perm(pair, earlier, 0x7610),
                                                       __byte_perm(pair, pair, 0x1032)};
        earlier = pair;
      }
    }
    __syncwarp();
  }

  // Adds the products of the blocks from `first`, with which it was loaded, up to `end`. Tiles are TileLines apart.
  template <int TileLines>
  __device__ __forceinline__ void apply(TileSums& sums, Lines lines, int first, int end) const {
    lines.quad -= first * kLineBytes;
    const Entries* own = shared_.entries[0] + 8 + threadIdx.x % 32 / 4 - threadIdx.x % 4 * 2;
    while_tiles_last<TileLines, kSegmentTiles>(sums, lines, own, first, end);
  }

 private:
  using Quad = Pack<Half, 4>;
  static constexpr int kLineBytes = 4 * sizeof(Quad);

  template <int TileLines, int Tiles>
  static __device__ __forceinline__ void while_tiles_last(TileSums& sums, Lines lines, const Entries* own, int block,
                                                          int end) {
    constexpr int kToLast = TileLines * (Tiles - 1);
    if (kToLast < lines.own) {
#pragma unroll 1
      for (; block < least(end, lines.all - kToLast); ++block, own += 8, lines.quad -= kLineBytes) {
        Quad quads[Tiles];
#pragma unroll
        for (int n = 0; n < Tiles; ++n) {
          const int place = lines.quad - n * TileLines * kLineBytes;
          const bool may_precede = TileLines > 1 && n + 1 == Tiles;
          quads[n] = *reinterpret_cast<const Quad*>(dynamic_shared<char>() +
                                                    (may_precede ? larger(place, lines.zeros) : place));
        }
#pragma unroll
        for (int t = 0; t < Split::kCount; ++t) {
          const Entries near = own[t * 16 * kOwn], far = own[t * 16 * kOwn - 1];
#pragma unroll
          for (int n = 0; n < Tiles; ++n)
            mma_16x8x16<Half>(sums[n], {near.word[0], near.word[1], far.word[0], far.word[1]}, quads[n].word);
        }
      }
    }
    if constexpr (Tiles > 1) while_tiles_last<TileLines, Tiles - 1>(sums, lines, own, block, end);
  }

  Shared& shared_;
};

}  // namespace shapejit
