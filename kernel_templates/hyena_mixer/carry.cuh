// How a scan's modes pass from slice to slice and from tile to tile. A thread has a cell: one mode of one channel. What
// crosses tiles is held in f64, so that rounding never adds up over more than one.
//
// Constants: those of scan.cu.
#pragma once

#include "shapejit/hyena_mixer/stage.cuh"

namespace shapejit {

// A slice is kSteps samples of the block's channels: a slice's, or half of one's.
inline constexpr int kThreads = 32 * kScanWarps, kSlices = kThreads / kChannels, kTile = kSlices * kSteps;
inline constexpr int kFours = (kModes + 3) / 4, kCells = kFours * kChannels * 4, kHalo = kWidth - 1;
using Columns = LaneColumns<kSteps, kHalo, kChannels>;

// A value for each mode and channel, as [mode / 4][channel][mode % 4]. Each slice has one, after the block's stages.
struct Table {
  struct alignas(16) Four {
    float mode[4];
  };

  __device__ __forceinline__ explicit Table(u32 slice)
      : cells(reinterpret_cast<float*>(Columns::Whole(2 * kScanWarps).base) + slice * kCells) {}

  __device__ __forceinline__ Four& four(int i) const {
    return reinterpret_cast<Four*>(cells)[i * kChannels + threadIdx.x % kChannels];
  }

  template <int Count>
  __device__ __forceinline__ void read(float (&values)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count / 4; ++i) {
      const Four next = four(i);
#pragma unroll
      for (int j = 0; j < 4; ++j) values[4 * i + j] = next.mode[j];
    }
  }

  __device__ __forceinline__ void write(const float (&modes)[4 * kFours]) const {
#pragma unroll
    for (int i = 0; i < kFours; ++i) four(i) = {{modes[4 * i], modes[4 * i + 1], modes[4 * i + 2], modes[4 * i + 3]}};
  }

  float* cells;
};

// After the slices' tables come the poles, and then the filter's first taps, with the skip, by lag.
__device__ __forceinline__ Table all_poles() { return Table(kSlices); }
__device__ __forceinline__ Table first_taps() { return Table(kSlices + 1); }

// Of chained blocks: a word for each cell, and then their tickets' counter. All start as zeros.
__device__ __forceinline__ u64* chain_of(const Job& job, const Split& split) {
  return job.row.mixer.chains + (u64{job.row.index} * split.across + job.across) * chain_words(kModes, kChannels);
}

// The state of one cell of the tables.
class Carry {
 public:
  // It leaves its log pole and its residue in the first two tables.
  __device__ __forceinline__ void start(const Job& job, const Split& split, u32 cell) {
    const Mixer& mixer = job.row.mixer;
    cell_ = cell;
    mode_ = cell / (4 * kChannels) * 4 + cell % 4;
    channel_ = job.across * kChannels + cell / 4 % kChannels;
    exists_ = mode_ < mixer.taps && channel_ < mixer.channels;
    const u32 filter = channel_ / mixer.group_dim;
    log_pole_ = exists_ ? value_at<kF32>(mixer.filter, filter, mode_) : 0;
    const float residue = exists_ ? value_at<kF32>(mixer.residues, filter, mode_) : 0;
    value_ = exists_ && !kSums ? value_at<kInnerType>(mixer.before.inner, job.row.index, channel_, mode_) : 0;
    Table(0).cells[cell] = log_pole_;
    Table(1).cells[cell] = residue;
    weight_ = residue * (all_poles().cells[cell] = expf(log_pole_));
    per_slice_ = static_cast<float>(decay(log_pole_, kSteps));
    per_tile_ = decay(log_pole_, kTile);
    if (kSums || kChained || !exists_ || job.segment == 0) return;
    const double per_segment = decay(log_pole_, split.length);
#pragma unroll 4
    for (u32 segment = 0; segment < job.segment; ++segment)
      value_ = value_ * per_segment + summary(job, split, segment);
  }

  // Reads the link ahead of need, so that other work hides the trip. Blocks drift apart until it is there in time.
  __device__ __forceinline__ void peek(const Job& job, const Split& split) {
    if (kChained) link_word_ = load_relaxed(chain_of(job, split) + cell_);
  }

  // Replaces what each slice adds with the share of the earlier samples in its first result.
  __device__ __forceinline__ void pass_along(const Job& job, const Split& split, int tile) {
    float added[kSlices + 1] = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      added[slice + 1] = fmaf(added[slice], per_slice_, Table(slice).cells[cell_]);
    u64* const link = kChained ? chain_of(job, split) + cell_ : nullptr;
    if (kChained && tile > 0) value_ = await_link(link, tile);
    const double after = value_ * per_tile_ + added[kSlices];
    if (kChained) store_relaxed(link, (bit_cast<u64>(after) & ~kTileBits) | ((tile + 1) & kTileBits));
    if (const int left = job.end - job.begin - tile * kTile; kEnds && left <= kTile) finish(job, split, left);
    float carried = static_cast<float>(value_);
#pragma unroll
    for (int slice = 0; slice < kSlices && !kSums; ++slice, carried *= per_slice_)
      Table(slice).cells[cell_] = (added[slice] + carried) * weight_;
    value_ = after;
  }

 private:
  // A link is the mode before a tile, with the tile's number in place of its lowest bits. One word needs no fence.
  static constexpr u64 kTileBits = 0xffff;

  __device__ __forceinline__ double await_link(const u64* link, int tile) const {
    u64 word = link_word_;
    for (; (word & kTileBits) != (tile & kTileBits); word = load_relaxed(link)) spin();
    return bit_cast<double>(word & ~kTileBits);
  }

  // For a segment's last tile, which has so many samples.
  __device__ __forceinline__ void finish(const Job& job, const Split& split, int samples) const {
    if (!exists_ || !(kSums || job.end == job.row.mixer.length)) return;
    const double whole = decay(log_pole_, kSteps), partial = decay(log_pole_, samples % kSteps);
    double mode = value_;
#pragma unroll 1
    for (int slice = 0; slice * kSteps < samples; ++slice)
      mode = mode * ((slice + 1) * kSteps <= samples ? whole : partial) + Table(slice).cells[cell_];
    if (kSums) {
      summary(job, split, job.segment) = static_cast<float>(mode);
    } else {
      store_at<kInnerType>(job.row.mixer.after.inner, job.row.batch_row, channel_, mode_, static_cast<float>(mode));
    }
  }

  __device__ __forceinline__ float& summary(const Job& job, const Split& split, u32 segment) const {
    const Mixer& mixer = job.row.mixer;
    return mixer
        .summaries[((u64{job.row.index} * split.segments + segment) * mixer.taps + mode_) * mixer.channels + channel_];
  }

  u32 cell_, channel_;
  int mode_;
  bool exists_;
  float log_pole_, weight_, per_slice_;
  double per_tile_, value_;
  u64 link_word_;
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

}  // namespace shapejit
