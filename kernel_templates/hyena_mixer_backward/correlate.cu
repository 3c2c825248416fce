// Result i is the sum of factor j times dy[i + j], in f32. With the taps as factors that is du, and with a segment of u
// a term of the taps' gradient. A warp makes a tile of results for 32 channels, a lane to each. Bound by arithmetic.
//
// Constants: those of row.cuh, and kOfTaps.
#include "shapejit/hyena_mixer/row.cuh"
#include "shapejit/hyena_mixer_backward/workspace.cuh"

using namespace shapejit;

constexpr int kFactors = 16;

__global__ void __launch_bounds__(32 * kWarps)
    correlate(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward, const Tiles tiles) {
  const u32 channel = blockIdx.x % tiles.across * 32 * kWarps + threadIdx.x,
            job = blockIdx.x / tiles.across / tiles.tiles;
  const Workspace workspace{mixer, backward, job / tiles.segments};
  const int first = blockIdx.x / tiles.across % tiles.tiles * kTileResults, begin = job % tiles.segments * tiles.length;
  const int known = mixer.length + workspace.later_samples();
  const int end = least(least(begin + tiles.length, kOfTaps ? mixer.length : mixer.taps), known - first);
  const auto dy_at = [&](int time) {
    return float_if(time < known, time < mixer.length ? backward.dy + workspace.offset(time, channel)
                                                      : workspace.later(time - mixer.length, channel));
  };
  wait_for_predecessor();
  admit_successor();
  if (channel >= mixer.channels) return;

  float results[kTileResults] = {}, dy[kTileResults + kFactors];
#pragma unroll
  for (int i = 0; i < kTileResults; ++i) dy[kFactors + i] = dy_at(first + begin + i);
#pragma unroll 1
  for (int at = begin; at < end; at += kFactors) {
    float factors[kFactors];
#pragma unroll
    for (int j = 0; j < kFactors; ++j) {
      factors[j] = kOfTaps ? float_if(at + j < end, backward.u + workspace.offset(at + j, channel))
                           : tap_at(mixer, channel / mixer.group_dim, at + j);
    }
#pragma unroll
    for (int i = 0; i < kTileResults + kFactors; ++i)
      dy[i] = i < kTileResults ? dy[i + kFactors] : dy_at(first + at + i);
#pragma unroll
    for (int i = 0; i < kTileResults; ++i) {
      float sum = 0;
#pragma unroll
      for (int j = 0; j < kFactors; ++j) sum = fmaf(factors[j], dy[i + j], sum);
      results[i] += sum;
    }
  }

  const Sum& taps = backward.sums[kOfFilter];
  float* out = kOfTaps ? term_at(taps, job, first, channel) : backward.du + workspace.offset(first, channel);
#pragma unroll
  for (int i = 0; i < kTileResults; ++i, out += mixer.channels) {
    if (first + i < (kOfTaps ? static_cast<int>(taps.items) : mixer.length)) *out = results[i];
  }
}
