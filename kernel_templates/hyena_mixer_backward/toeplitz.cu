// A filter that neighbouring channels share, on the tensor cores. Seen from the end of the sequence, du is the forward
// pass's convolution, of dy. The gradient of the taps is a sum over the warp's channels too, so it is made of products
// of u with earlier blocks of dy, whose diagonals are added up at the end. Bound by the rate of instructions.
//
// Constants: those of job.cuh and products.cuh.
#include "shapejit/hyena_mixer/products.cuh"
#include "shapejit/hyena_mixer_backward/walk.cuh"

using namespace shapejit;

// Blocks go through shared memory, which makes the channels the products' inner axis. A block of dy is two operands of
// 8 steps: phase 0 has the first two of every four, and phase 1 the others. A step's four chunks each have the high
// halves of four channels, then their low ones.
class Columns {
 public:
  static __device__ __forceinline__ int step_of(int column, int phase) {
    return column / 2 * 4 + column % 2 + 2 * phase;
  }

  __device__ __forceinline__ void write(const Runs& dy) {
    const u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const Halves both = halves_of(dy[0][i], dy[1][i]);
      u32* words = runs_[lane % 4][4 * i + lane / 8].word + lane / 4 % 2;
      words[0] = both.high;
      words[2] = both.low;
    }
  }

  __device__ __forceinline__ Chunk operand(int phase) const {
    return runs_[threadIdx.x % 32 / 8][8 * phase + threadIdx.x % 8];
  }

 private:
  Chunk runs_[4][4 * kRun + kProductSkew / sizeof(Chunk)];
};

// A block of u, as pairs of steps, after the last pair of the block before. Phase 0 starts a pair early, so that both
// phases are as far from their columns. A pair's fifth chunk, and the order of the rows, keep the banks apart.
class Rows {
 public:
  static __device__ __forceinline__ int pair() { return threadIdx.x % 32 / 8 + threadIdx.x / 4 % 2 * 4; }

  __device__ __forceinline__ void write(const Runs& u) {
    const u32 lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < kRun; i += 2) {
      const Halves first = halves_of(u[0][i], u[1][i]), second = halves_of(u[0][i + 1], u[1][i + 1]);
      const int row = 1 + (Job::first_step() + i) / 2;
      reinterpret_cast<Pack<bf16, 4>*>(high_[row])[lane / 4] = {{first.high, second.high}};
      reinterpret_cast<Pack<bf16, 4>*>(low_[row])[lane / 4] = {{first.low, second.low}};
    }
  }

  __device__ __forceinline__ Chunk high(int phase) const { return high_[pair() + phase][threadIdx.x % 4]; }
  __device__ __forceinline__ Chunk low(int phase) const { return low_[pair() + phase][threadIdx.x % 4]; }

  // Given the operands of phase 1.
  __device__ __forceinline__ void keep_last_pair(const Chunk& high, const Chunk& low) {
    if (pair() < 7) return;
    high_[0][threadIdx.x % 4] = high;
    low_[0][threadIdx.x % 4] = low;
  }

 private:
  Chunk high_[9][5], low_[9][5];
};

struct Signals {
  Columns dy[kShifts];
  Rows u;
};

struct Shared {
  Signals signals;
  u32 high_taps[tap_words(kShifts)], low_taps[tap_words(kShifts)];  // from lag -kBlock on
};
static_assert(sizeof(Shared) == toeplitz_bytes(kShifts));

// A tile holds u times the dy of some blocks before. The blocks of dy are a ring, and the tiles move round with it,
// which costs nothing and keeps the addresses constant.
class Correlation {
 public:
  __device__ __forceinline__ explicit Correlation(Signals& signals) : signals_(signals) {
    auto* chunks = reinterpret_cast<Chunk*>(&signals);
    for (u32 i = threadIdx.x % 32; i < sizeof(Signals) / sizeof(Chunk); i += 32) chunks[i] = {};
  }

  __device__ __forceinline__ void remember(const Runs& dy) {
    latest_ = latest_ + 1 < kShifts ? latest_ + 1 : 0;
    signals_.dy[latest_].write(dy);
  }

  // With the latest block of dy. Once it has been called, it must be for every block.
  __device__ __forceinline__ void add(const Runs& u) {
    signals_.u.write(u);
    __syncwarp();
    add_phase(0, signals_.u.high(0), signals_.u.low(0));
    __syncwarp();
    const Chunk high = signals_.u.high(1), low = signals_.u.low(1);
    signals_.u.keep_last_pair(high, low);
    add_phase(1, high, low);
  }

  __device__ __forceinline__ void leave_terms(const Job& job) {
    remember({});
    add({});
    __syncwarp();
    auto* products = reinterpret_cast<float (*)[8]>(signals_.dy);  // [steps of u after the block's start][column]
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 4 * kShifts; ++i) {
      const int blocks = (latest_ + kShifts - i / 4) % kShifts;
      products[kBlock * blocks + 2 * Rows::pair() + i / 2 % 2][lane % 4 * 2 + i % 2] = tiles_[i / 4][i % 4];
    }
    __syncwarp();
    for (int lag = lane; lag < job.mixer.taps; lag += 32) {
      float sum = 0;
#pragma unroll
      for (int column = 0; column < 8; ++column) sum += products[lag + Columns::step_of(column, 1)][column];
      job.leave_term(kOfFilter, lag, job.warp, sum);
    }
  }

 private:
  __device__ __forceinline__ void add_phase(int phase, const Chunk& high, const Chunk& low) {
    float moved[kShifts][4];
#pragma unroll
    for (int i = 0; i < 4 * kShifts; ++i) moved[i / 4][i % 4] = tiles_[(i / 4 + kShifts - 1 + phase) % kShifts][i % 4];
#pragma unroll
    for (int slot = 0; slot < kShifts; ++slot) {
      const Chunk dy = signals_.dy[slot].operand(phase);
#pragma unroll
      for (int i = 0; i < 4; ++i) tiles_[slot][i] = moved[slot][i];
      mma_16x8x16<bf16>(tiles_[slot], low.word, {dy.word[0], dy.word[1]});
      mma_16x8x16<bf16>(tiles_[slot], high.word, {dy.word[2], dy.word[3]});
      mma_16x8x16<bf16>(tiles_[slot], high.word, {dy.word[0], dy.word[1]});
    }
  }

  Signals& signals_;
  int latest_ = 0;
  float tiles_[kShifts][4] = {};  // by the slot of their block of dy
};

class Toeplitz {
 public:
  static constexpr int kLead = (kShifts - 1) * kBlock;

  __device__ __forceinline__ explicit Toeplitz(const Job& job) : job_(job), correlation_(shared().signals) {
    for (int i = threadIdx.x % 32; i < tap_words(kShifts); i += 32) {
      const Halves taps = taps_at(job.mixer, job.first_channel / job.mixer.group_dim, i - kBlock);
      shared().high_taps[i] = taps.high;
      shared().low_taps[i] = taps.low;
    }
  }

  __device__ __forceinline__ void look(const Runs& dy) {
    if constexpr (wants(kOfFilter)) correlation_.remember(dy);
    if constexpr (kWantsFeatures) {
      products_.push(dy, [](int shift, int which) -> Halves {
        const int at = kBlock + lag_of(shift, which);
        return {shared().high_taps[at], shared().low_taps[at]};
      });
    }
  }

  __device__ __forceinline__ void apply(const Run& /*run*/, const Runs& u, const Runs& dy, Runs& du) {
    look(dy);
    if constexpr (wants(kOfFilter)) correlation_.add(u);
#pragma unroll
    for (int i = 0; i < 2 * kRun; ++i) du[i / kRun][i % kRun] = products_.result(i / kRun, i % kRun);
  }

  __device__ __forceinline__ void finish() {
    if constexpr (wants(kOfFilter)) correlation_.leave_terms(job_);
  }

 private:
  static __device__ __forceinline__ Shared& shared() {
    return *reinterpret_cast<Shared*>(Job::shared() + kStages * Stage::kBytes);
  }

  const Job& job_;
  Products products_;
  Correlation correlation_;
};

__global__ void __launch_bounds__(32 * kWarps, 2)
    toeplitz(const __grid_constant__ Mixer mixer, const __grid_constant__ Backward backward, const u32 segments) {
  Walk<Toeplitz>::run(mixer, backward, segments);
}
