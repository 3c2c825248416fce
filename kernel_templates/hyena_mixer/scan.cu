// A modal filter, as a scan. A block takes 32 channels, a lane to each, and walks a segment in tiles, of which each
// warp has kSteps samples. A first pass finds what a warp's samples add to the modes. Then a thread for each mode and
// channel passes those along the warps, and a second pass makes the results. About as bound by f32 arithmetic, three
// operations for each mode and sample, as by memory.
//
// What crosses from tile to tile is held in f64, so that rounding never adds up over more than one tile.
//
// Constants: those of stage.cuh; kModes, at least the filter's; kScanWarps; kSteps; kSums, for the first pass alone,
// which leaves each segment's summary; and kEnds, if the modes after the last sample are wanted.
#include "shapejit/hyena_mixer/stage.cuh"

using namespace shapejit;

constexpr int kThreads = 32 * kScanWarps, kTile = kScanWarps * kSteps, kHalo = kWidth - 1;
constexpr int kFours = (kModes + 3) / 4, kCells = kFours * kLaneChannels * 4;
using Columns = LaneColumns<kHalo + kSteps>;

// A value for each mode and channel, as [mode / 4][channel][mode % 4]. Each warp has one, after the block's stages.
struct Table {
  struct alignas(16) Four {
    float mode[4];
  };

  __device__ __forceinline__ explicit Table(u32 warp)
      : cells(reinterpret_cast<float*>(Columns::Whole(2 * kScanWarps).base) + warp * kCells) {}

  __device__ __forceinline__ Four& four(int i) const {
    return reinterpret_cast<Four*>(cells)[i * 32 + threadIdx.x % 32];
  }

  __device__ __forceinline__ void read(float (&modes)[4 * kFours]) const {
#pragma unroll
    for (int i = 0; i < kFours; ++i) memcpy(&modes[4 * i], &four(i), sizeof(Four));
  }

  __device__ __forceinline__ void write(const float (&modes)[4 * kFours]) const {
#pragma unroll
    for (int i = 0; i < kFours; ++i) four(i) = {{modes[4 * i], modes[4 * i + 1], modes[4 * i + 2], modes[4 * i + 3]}};
  }

  float* cells;
};

// The state of one cell of the tables.
class Carry {
 public:
  // It leaves its pole and its residue in the first two tables.
  __device__ __forceinline__ void start(const Job& job, const Split& split, u32 cell) {
    const Mixer& mixer = job.row.mixer;
    cell_ = cell;
    mode_ = cell / (4 * kLaneChannels) * 4 + cell % 4;
    channel_ = job.across * kLaneChannels + cell / 4 % kLaneChannels;
    exists_ = mode_ < mixer.taps && channel_ < mixer.channels;
    const u32 filter = channel_ / mixer.group_dim;
    log_pole_ = exists_ ? value_at<kF32>(mixer.filter, filter, mode_) : 0;
    Table(1).cells[cell] = exists_ ? value_at<kF32>(mixer.residues, filter, mode_) : 0;
    value_ = exists_ && !kSums ? value_at<kInnerType>(mixer.before.inner, job.row.index, channel_, mode_) : 0;
    Table(0).cells[cell] = exists_ ? static_cast<float>(decay(log_pole_, 1)) : 0;
    per_warp_ = static_cast<float>(decay(log_pole_, kSteps));
    per_tile_ = decay(log_pole_, kTile);
    if (kSums || !exists_ || job.segment == 0) return;
    const double per_segment = decay(log_pole_, split.length);
#pragma unroll 4
    for (u32 segment = 0; segment < job.segment; ++segment)
      value_ = value_ * per_segment + summary(job, split, segment);
  }

  // Replaces what each warp adds with the mode before that warp.
  __device__ __forceinline__ void pass_along() {
    float added = 0, carried = static_cast<float>(value_), own[kScanWarps];
#pragma unroll
    for (int warp = 0; warp < kScanWarps; ++warp) own[warp] = Table(warp).cells[cell_];
#pragma unroll
    for (int warp = 0; warp < kScanWarps; ++warp) {
      if (!kSums) Table(warp).cells[cell_] = added + carried;
      added = fmaf(added, per_warp_, own[warp]);
      carried *= per_warp_;
    }
    value_ = value_ * per_tile_ + added;
  }

  // For the segment's last tile, which has so many samples, before pass_along.
  __device__ __forceinline__ void finish(const Job& job, const Split& split, int samples) const {
    if (!exists_ || !(kSums || job.segment + 1 == split.segments)) return;
    const double whole = decay(log_pole_, kSteps), partial = decay(log_pole_, samples % kSteps);
    double mode = value_;
#pragma unroll 1
    for (int warp = 0; warp * kSteps < samples; ++warp)
      mode = mode * ((warp + 1) * kSteps <= samples ? whole : partial) + Table(warp).cells[cell_];
    if (kSums) {
      summary(job, split, job.segment) = static_cast<float>(mode);
    } else {
      store_at<kInnerType>(job.row.mixer.after.inner, job.row.batch_row, channel_, mode_, static_cast<float>(mode));
    }
  }

 private:
  __device__ __forceinline__ float& summary(const Job& job, const Split& split, u32 segment) const {
    const Mixer& mixer = job.row.mixer;
    return mixer
        .summaries[((u64{job.row.index} * split.segments + segment) * mixer.taps + mode_) * mixer.channels + channel_];
  }

  u32 cell_, channel_;
  int mode_;
  bool exists_;
  float log_pole_, per_warp_;
  double per_tile_, value_;
};

struct Carries {
  template <class Work>
  __device__ __forceinline__ void each(Work work) {
#pragma unroll
    for (u32 i = 0; i * kThreads < kCells; ++i) {
      const u32 cell = i * kThreads + threadIdx.x;
      if (kCells % kThreads == 0 || cell < kCells) work(all[i], cell);
    }
  }

  Carry all[(kCells + kThreads - 1) / kThreads];
};

using Modes = float[4 * kFours];

// The modes after the first `count` values of u, from zero.
__device__ __forceinline__ void sum_up(Modes& modes, const Modes& poles, const float (&u)[kSteps], int count) {
#pragma unroll
  for (float& mode : modes) mode = u[0];
#pragma unroll
  for (int i = 1; i < kSteps; ++i) {
    if (i >= count) break;
#pragma unroll
    for (int n = 0; n < kModes; ++n) modes[n] = fmaf(modes[n], poles[n], u[i]);
  }
}

__device__ __forceinline__ void start_feature(Feature& feature, int which, const Columns& columns, const Row& row,
                                              int time) {
  feature.start([&](int back) { return columns.z(kHalo + back, which); });
  if (is_given<kRecentType>(row.mixer.before.recent) && time == 0) feature.start_at(row, 0);
}

// Two blocks of 8 warps fit a multiprocessor, unless the modes need more registers.
__global__ void __launch_bounds__(kThreads, kModes <= 16 && kThreads <= 256 ? 2 : 1)
    scan(const __grid_constant__ Mixer mixer, const Split split, const u32 segments) {
  const Job job(mixer, split, segments);
  const u32 warp = threadIdx.x / 32, first_channel = job.across * kLaneChannels;
  const u32 channel = least(first_channel + threadIdx.x % 32, mixer.channels - 1);
  const bool is_own = channel == first_channel + threadIdx.x % 32;
  const auto stage = [&](int turn) { return Columns::Whole(2 * warp + turn % 2); };
  const auto time_of = [&](int turn) { return job.begin + turn * kTile + static_cast<int>(warp) * kSteps; };
  const auto fetch = [&](int turn) { stage(turn).fetch(job.row, time_of(turn) - kHalo, job.end, 3 * first_channel); };
  wait_for_predecessor();
  admit_successor();

  fetch(0);
  Features features(job.row, channel);
  const float skip = value_at<kSkipType>(mixer.skip, channel);
  Carries carries;
  carries.each([&](Carry& carry, u32 cell) { carry.start(job, split, cell); });
  Modes poles, residues, modes;
  __syncthreads();
  Table(0).read(poles);
  Table(1).read(residues);
  __syncthreads();

#pragma unroll 1
  for (int turn = 0, left = job.end - job.begin; left > 0; ++turn, left -= kTile) {
    const int time = time_of(turn), count = job.end - time;
    fetch(turn + 1);
    await_stages<1>();
    const Columns columns(stage(turn), job.row, time - kHalo);
    float u[kSteps];
    start_feature(features.key, kKey, columns, job.row, time);
    start_feature(features.value, kValue, columns, job.row, time);
#pragma unroll
    for (int i = 0; i < kSteps; ++i) u[i] = columns.next_u(features, kHalo + i);
    kEnds&& count < kSteps ? sum_up(modes, poles, u, count) : sum_up(modes, poles, u, kSteps);
    Table(warp).write(modes);

    __syncthreads();
    carries.each([&](Carry& carry, u32 /*cell*/) {
      if (kEnds && left <= kTile) carry.finish(job, split, left);
      carry.pass_along();
    });
    __syncthreads();
    if (kSums || count <= 0) continue;

    Table(warp).read(modes);
    start_feature(features.gate, kGate, columns, job.row, time);
    T* out = job.row.out_at(time, channel);
    const int stored = is_own ? count : 0;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      float sum = skip * u[i];
#pragma unroll
      for (int n = 0; n < kModes; ++n) {
        modes[n] = fmaf(modes[n], poles[n], u[i]);
        sum = fmaf(residues[n], modes[n], sum);
      }
      const T result(columns.next_gate(features, kHalo + i) * sum);
      if (i < stored) out[i * out_stride(mixer)] = result;
    }
    __syncwarp();
  }

  // This warp alone has read the earlier rows.
  if (kEnds && !kSums && job.segment == 0 && warp == 0) {
    features.start_at(job.row, mixer.length);
    __syncwarp();
    if (is_own) features.leave_state(job.row);
  }
}
