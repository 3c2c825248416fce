// A modal filter, as a scan. A block takes 16 or 32 channels, a lane to each, and walks a segment in tiles, of which
// each slice of lanes has kSteps samples. It finds what they add to the modes, and a thread for each mode and channel
// passes that along the slices. A result is then the slice's own samples under the filter's first taps, plus the decay
// of the modes before them. Bound by f32 arithmetic: three operations for each mode and sample.
//
// Running the recurrence again would take no more operations, but half of them would read three new registers, which
// takes two cycles. Here neighbouring operations share one.
//
// With too few channels to fill a GPU, several blocks share a row. If they are kChained they take its tiles in turn, by
// ticket, so that a block waits only for one that is running. Otherwise each has a segment, and a launch with kSums has
// first left each segment's summary.
//
// Constants: those of stage.cuh; kChannels; kModes, at least the filter's; kScanWarps; kSteps, a multiple of 4;
// kChained; kSums; and kEnds, if the modes after the last sample are wanted.
#include "shapejit/hyena_mixer/carry.cuh"

using namespace shapejit;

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

__device__ __forceinline__ void make_first_taps(float skip) {
  Modes log_poles, residues;
  Table(0).read(log_poles);
  Table(1).read(residues);
#pragma unroll 1
  for (int lag = threadIdx.x / kChannels; lag < kSteps; lag += kSlices) {
    float tap = lag == 0 ? skip : 0;
#pragma unroll
    for (int n = 0; n < kModes; ++n) tap = fmaf(residues[n], lag == 0 ? 1 : expf(log_poles[n] * lag), tap);
    first_taps().four(lag / 4).mode[lag % 4] = tap;
  }
}

__device__ __forceinline__ void convolve(float (&sums)[kSteps], const float (&u)[kSteps]) {
  float taps[kSteps];
  first_taps().read(taps);
#pragma unroll
  for (int lag = 0; lag < kSteps; ++lag) {
#pragma unroll
    for (int i = lag; i < kSteps; ++i) sums[i] = lag == 0 ? taps[0] * u[i] : fmaf(taps[lag], u[i - lag], sums[i]);
  }
}

// Adds share * pole^i to sum i, as a product of two short lists of powers.
__device__ __forceinline__ void add_decay(float (&sums)[kSteps], float share, float pole) {
  constexpr int kRun = kSteps / 4;
  float powers[kRun + 1] = {1, pole};
#pragma unroll
  for (int i = 2; i <= kRun; ++i) powers[i] = powers[i / 2] * powers[i - i / 2];
#pragma unroll
  for (int first = 0; first < kSteps; first += kRun, share *= powers[kRun]) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[first + i] = fmaf(share, powers[i], sums[first + i]);
  }
}

__device__ __forceinline__ void start_feature(Feature& feature, int which, const Columns& columns, const Row& row,
                                              int time) {
  feature.start([&](int back) { return columns.z(kHalo + back, which); });
  if (is_given<kRecentType>(row.mixer.before.recent) && time == 0) feature.start_at(row, 0);
}

__device__ __forceinline__ void store(Result* out, i64 stride, const float (&results)[kSteps], int count) {
  if (count >= kSteps) {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) out[i * stride] = Result(results[i]);
  } else {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      if (i < count) out[i * stride] = Result(results[i]);
    }
  }
}

// A chained block asks for its next tile only once the modes have reached it, so that the blocks keep one order. If it
// asked sooner it could get two tiles in a row, which stalls all the others, and goes on happening.
class Ticket {
 public:
  __device__ __forceinline__ Ticket(const Job& job, const Split& split)
      : counter_(kChained ? chain_of(job, split) + kCells : nullptr) {}

  __device__ __forceinline__ void ask() {
    if (kChained && threadIdx.x == 0) answer_ = static_cast<int>(atomicAdd(counter_, 1ULL));
  }

  // For the whole block. Without a chain it is `expected`.
  __device__ __forceinline__ int answer(int expected) const {
    if (!kChained) return expected;
    int& told = reinterpret_cast<int*>(first_taps().cells)[kSteps * kChannels];
    if (threadIdx.x == 0) told = answer_;
    __syncthreads();
    return told;
  }

 private:
  u64* const counter_;
  int answer_ = 0;
};

// Unrolled, its operations would be reordered until few share a register.
__device__ __forceinline__ void add_decays(float (&sums)[kSteps], const Table& shares) {
#pragma unroll 1
  for (int i = 0; i < kFours; ++i) {
    const Table::Four four_shares = shares.four(i), four_poles = all_poles().four(i);
#pragma unroll
    for (int n = 0; n < 4; ++n) add_decay(sums, four_shares.mode[n], four_poles.mode[n]);
  }
}

// Two blocks of 8 warps fit a multiprocessor, unless the modes need more registers.
__global__ void __launch_bounds__(kThreads, kModes <= 16 && kThreads <= 256 ? 2 : 1)
    scan(const __grid_constant__ Mixer mixer, const Split split, const u32 segments) {
  const Job job(mixer, split, segments, kChained);
  const u32 warp = threadIdx.x / 32, slice = threadIdx.x / kChannels, first_channel = job.across * kChannels;
  const u32 channel = least(first_channel + threadIdx.x % kChannels, mixer.channels - 1);
  const bool is_own = channel == first_channel + threadIdx.x % kChannels;
  const auto stage = [&](int turn) { return Columns::Whole(2 * warp + turn % 2); };
  const auto time_in = [&](int tile) {
    return job.begin + tile * kTile + static_cast<int>(warp) * (kTile / kScanWarps);
  };
  const auto fetch = [&](int turn, int tile) {
    stage(turn).fetch(job.row, time_in(tile) - kHalo, job.end, 3 * first_channel);
  };
  wait_for_predecessor();
  admit_successor();

  Ticket ticket(job, split);
  ticket.ask();
  int tile = ticket.answer(0);
  const bool starts_row = job.begin == 0 && tile == 0;
  fetch(0, tile);
  Features features(job.row, channel);
  const float skip = value_at<kSkipType>(mixer.skip, channel);
  Carries carries;
  carries.each([&](Carry& carry, u32 cell) { carry.start(job, split, cell); });
  __syncthreads();
  Modes poles;
  all_poles().read(poles);
  if (!kSums) make_first_taps(skip);
  __syncthreads();

#pragma unroll 1
  for (int turn = 0; tile * kTile < job.end - job.begin; ++turn) {
    const int start = time_in(tile), time = start + Columns::first_step();
    const int count = job.end - time, expected = tile + (kChained ? segments : 1);
    await_stages<0>();
    const Columns columns(stage(turn), job.row, start - kHalo);
    float u[kSteps], sums[kSteps];
    start_feature(features.key, kKey, columns, job.row, time);
    start_feature(features.value, kValue, columns, job.row, time);
#pragma unroll
    for (int i = 0; i < kSteps; ++i) u[i] = columns.next_u(features, kHalo + i);
    fetch(turn + 1, expected);  // only now, when the warps no longer all queue for shared memory
    Modes modes;
    (kEnds && count < kSteps) ? sum_up(modes, poles, u, count) : sum_up(modes, poles, u, kSteps);
    Table(slice).write(modes);
    carries.each([&](Carry& carry, u32 /*cell*/) { carry.peek(job, split); });
    if (!kSums) convolve(sums, u);

    __syncthreads();
    carries.each([&](Carry& carry, u32 /*cell*/) { carry.pass_along(job, split, tile); });
    ticket.ask();
    __syncthreads();

    if (!kSums && start < job.end) {
      add_decays(sums, Table(slice));
      start_feature(features.gate, kGate, columns, job.row, time);
#pragma unroll
      for (int i = 0; i < kSteps; ++i) sums[i] *= columns.next_gate(features, kHalo + i);
      store(job.row.out_at(time, channel), out_stride(mixer), sums, is_own ? count : 0);
    }
    tile = ticket.answer(expected);
    if (tile == expected) continue;
    await_stages<0>();
    fetch(turn + 1, tile);
  }

  // This warp alone has read the earlier rows.
  if (kEnds && !kSums && starts_row && warp == 0) {
    features.start_at(job.row, mixer.length);
    __syncwarp();
    if (is_own && slice == 0) features.leave_state(job.row);
  }
}
