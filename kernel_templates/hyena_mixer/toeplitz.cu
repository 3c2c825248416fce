// A filter that neighbouring channels share, on the tensor cores. A warp takes up to 16 channels of one filter and
// walks a segment, 16 samples at a time. Bound by memory.
//
// Constants: those of stage.cuh and products.cuh; kStages; and kPaired, if every warp has 16 channels and pairs of them
// are aligned in the result.
#include "shapejit/hyena_mixer/products.cuh"
#include "shapejit/hyena_mixer/stage.cuh"

using namespace shapejit;

// The skew spreads the four lanes of a channel over the banks.
using Strip = Stage<kProductHalo + kProductSteps, product_columns(kPaired), kProductSkew, kProductHalo - (kWidth - 1)>;

class Filter : public Products {
 public:
  __device__ __forceinline__ Filter(const Mixer& mixer, u32 filter) {
#pragma unroll
    for (int i = 0; i < 3 * kShifts; ++i) taps_[i / 3][i % 3] = taps_at(mixer, filter, lag_of(i / 3, i % 3));
  }

  __device__ __forceinline__ void push(const float (&u)[2][4]) {
    Products::push(u, [this](int shift, int which) { return taps_[shift][which]; });
  }

 private:
  Halves taps_[kShifts][3];
};

// A lane's two channels.
class Pair {
 public:
  // The warp has `count` channels from `first` on, whose columns start `lead` after the strip's.
  __device__ __forceinline__ Pair(const Row& row, u32 first, int count, int lead)
      : row_(row),
        channels_{first + least(place(), count - 1), first + least(place() + 1, count - 1)},
        owned_(count - place()),
        column_(lead + 3 * place()),
        features_{{row, channels_[0]}, {row, channels_[1]}},
        skip_{value_at<kSkipType>(row.mixer.skip, channels_[0]), value_at<kSkipType>(row.mixer.skip, channels_[1])} {}

  __device__ __forceinline__ void read_state(int time) {
#pragma unroll
    for (int i = 0; i < 8; ++i) u[i / 4][i % 4] = row_.u_before(time + sample() + i % 4, channels_[i / 4]);
  }

  // The block at `time`, which is `block` of the strip.
  __device__ __forceinline__ void featurize(const Strip& strip, int block, int time) {
    const u32 kept = row_.kept_from(time - kProductHalo) >> sample();
    const T* own = strip.at(block * kBlock + sample(), column_);
    const auto z = [&](int at, int column) {
      const T* line = own + bytes_of_rows(kProductHalo + at, Strip::kRowBytes, kProductSkew) / sizeof(T);
      const float value =
          kPaired ? reinterpret_cast<const Pack<T, 2>*>(line)[column / 2][column % 2] : float(line[column]);
      return unless_padding(kept, kProductHalo + at, value);
    };
#pragma unroll
    for (int c = 0; c < 2; ++c) {
      Features& of = features_[c];
      of.gate.start([&](int back) { return z(back, 3 * c + kGate); });
      of.key.start([&](int back) { return z(back, 3 * c + kKey); });
      of.value.start([&](int back) { return z(back, 3 * c + kValue); });
      if (is_given<kRecentType>(row_.mixer.before.recent) && time + sample() == 0) of.start_at(row_, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float product = of.key.next(z(i, 3 * c + kKey)) * of.value.next(z(i, 3 * c + kValue));
        u[c][i] = unless_padding(kept, kProductHalo + i, product);
        gates_[c][i] = kUngated ? 1 : unless_padding(kept, kProductHalo + i, of.gate.next(z(i, 3 * c + kGate)));
      }
    }
  }

  __device__ __forceinline__ void store(const Filter& filter, int time, int end) const {
    Result* out = row_.out_at(time + sample(), channels_[0]);
    const auto result = [&](int c, int i) { return gates_[c][i] * fmaf(skip_[c], u[c][i], filter.result(c, i)); };
#pragma unroll
    for (int i = 0; i < 4; ++i, out += out_stride(row_.mixer)) {
      if (time + sample() + i >= end) continue;
      if constexpr (kPaired && kUngated) {
        *reinterpret_cast<float2*>(out) = {result(0, i), result(1, i)};
      } else if constexpr (kPaired) {
        *reinterpret_cast<u32*>(out) = round_pair<T>(result(0, i), result(1, i));
      } else {
        if (owned_ > 0) out[0] = Result(result(0, i));
        if (owned_ > 1) out[row_.mixer.out.stride[2]] = Result(result(1, i));
      }
    }
  }

  float u[2][4];

 private:
  static __device__ __forceinline__ int place() { return threadIdx.x % 32 / 4 * 2; }
  static __device__ __forceinline__ int sample() { return threadIdx.x % 4 * 4; }

  const Row& row_;
  const u32 channels_[2];
  const int owned_, column_;
  Features features_[2];
  const float skip_[2];
  float gates_[2][4];
};

__global__ void __launch_bounds__(32 * kWarps) toeplitz(const __grid_constant__ Mixer mixer, const Split split) {
  const Job job(mixer, split, split.segments);
  const u32 warp = threadIdx.x / 32, per_filter = ceil_div<u32>(mixer.group_dim, kProductChannels);
  const u32 filter_index = (job.across * kWarps + warp) / per_filter;
  const u32 skipped = (job.across * kWarps + warp) % per_filter * kProductChannels;
  const u32 first_channel = filter_index * mixer.group_dim + skipped;
  const int lead = kPaired ? 0 : 3 * first_channel % kChunkElements<T>;
  const int reached = job.begin - (kShifts - 1) * kBlock, first = larger(reached, 0);
  const auto strip = [&](int turn) { return Strip(warp * kStages + turn % kStages); };
  const auto fetch = [&](int turn) {
    strip(turn).fetch(job.row, first + turn * kProductSteps - kProductHalo, job.end, 3 * first_channel - lead);
  };
  wait_for_predecessor();
  admit_successor();
  if (first_channel >= mixer.channels) return;

#pragma unroll
  for (int turn = 0; turn < kStages - 1; ++turn) fetch(turn);
  Filter filter(mixer, filter_index);
  Pair pair(job.row, first_channel, least<u32>(mixer.group_dim - skipped, kProductChannels), lead);
#pragma unroll 1
  for (int time = reached; is_given<kInnerType>(mixer.before.inner) && time < 0; time += kBlock) {
    pair.read_state(time);
    filter.push(pair.u);
  }

#pragma unroll 1
  for (int turn = 0, time = first; time < job.end; ++turn) {
    fetch(turn + kStages - 1);
    await_stages<kStages - 1>();
#pragma unroll
    for (int block = 0; block < kProductSteps / kBlock; ++block, time += kBlock) {
      pair.featurize(strip(turn), block, time);
      filter.push(pair.u);
      pair.store(filter, time, time >= job.begin ? job.end : 0);
    }
    __syncwarp();
  }
}
