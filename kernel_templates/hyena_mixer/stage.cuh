// A warp's own piece of z in shared memory, and a block's share of the rows. Neighbouring blocks take neighbouring
// channels, so that together they read whole rows of z.
//
// Constants: those of row.cuh; kAligned, if z's rows are contiguous and whole aligned chunks; and kOutStride, from one
// sample of the result to the next, or abi::kDynamic.
#pragma once

#include "shapejit/common/async.cuh"
#include "shapejit/hyena_mixer/row.cuh"

namespace shapejit {

struct Job {
  // `whole` gives each of the blocks of a row all of it, for them to divide.
  __device__ __forceinline__ Job(const Mixer& mixer, const Split& split, u32 segments, bool whole = false)
      : row(mixer, blockIdx.x / split.across / segments),
        across(blockIdx.x % split.across),
        segment(blockIdx.x / split.across % segments),
        begin(whole ? 0 : segment * split.length),
        end(whole ? mixer.length : least(begin + split.length, mixer.length)) {}

  const Row row;
  const u32 across, segment;
  const int begin, end;
};

__device__ __forceinline__ i64 out_stride(const Mixer& mixer) { return extent<kOutStride>(mixer.out.stride[1]); }

// `Rows` samples of `Columns` columns. The first `Unused` rows only keep the others' places.
template <int Rows, int Columns, int Skew = 0, int Unused = 0>
struct Stage {
  static constexpr int kRowBytes = Columns * sizeof(T);
  static constexpr int kBytes = bytes_of_rows(Rows, kRowBytes, Skew);

  // The block's stages lie side by side.
  __device__ __forceinline__ explicit Stage(u32 index) : base(dynamic_shared<char>() + index * kBytes) {}

  __device__ __forceinline__ T* at(int row, int column) const {
    return reinterpret_cast<T*>(base + bytes_of_rows(row, kRowBytes, Skew)) + column;
  }

  // Starts to fetch from `time` and `column` on, as one group of copies. What is outside z or past `end` is zero.
  __device__ __forceinline__ void fetch(const Row& from, int time, int end, u32 column) const {
    if (kAligned && time >= 0 && time + Rows <= end && column + Columns <= 3 * from.mixer.channels) {
      fetch_chunks<true>(from, time, end, column);
    } else if (time + Unused < end) {
      kAligned ? fetch_chunks<false>(from, time, end, column) : fetch_elements(from, time, end, column);
    }
    close_copy_group();
  }

  char* base;

 private:
  template <bool AllExist>
  __device__ __forceinline__ void fetch_chunks(const Row& from, int time, int end, u32 column) const {
    // Lanes take the chunks in their order, which repeats after kRound copies, kDown rows further on.
    constexpr int kChunks = kRowBytes / sizeof(Chunk), kDown = 32 / (kChunks & -kChunks), kRound = kDown * kChunks / 32;
#pragma unroll
    for (int first = Unused; first < Rows; first += kDown) {
#pragma unroll
      for (int i = 0; i < kRound; ++i) {
        const u32 chunk = 32 * i + threadIdx.x % 32;
        const int down = chunk / kChunks, across = chunk % kChunks * kChunkElements<T>;
        if (first + 32 * i / kChunks >= Rows || (first + (32 * i + 31) / kChunks >= Rows && first + down >= Rows))
          continue;
        const bool exists =
            static_cast<u32>(time + first + down) < static_cast<u32>(end) && column + across < 3 * from.mixer.channels;
        const u64 offset = (down * from.mixer.z.stride[1] + across) * sizeof(T);
        copy_chunk_async(at(first + down, across), from.z_address(time + first, column) + offset, AllExist || exists);
      }
    }
  }

  __device__ __forceinline__ void fetch_elements(const Row& from, int time, int end, u32 column) const {
#pragma unroll 8
    for (int i = Unused * Columns + threadIdx.x % 32; i < Rows * Columns; i += 32) {
      const int row = i / Columns, offset = i % Columns;
      const bool exists =
          static_cast<u32>(time + row) < static_cast<u32>(end) && column + offset < 3 * from.mixer.channels;
      *at(row, offset) = load_if<T>(exists, from.z_address(time + row, column + offset));
    }
  }
};

// Makes all but the latest `Pending` stages that the warp has fetched visible to it.
template <int Pending>
__device__ __forceinline__ void await_stages() {
  await_copy_groups<Pending>();
  __syncwarp();
}

// A stage in which each lane has `Steps` samples of a channel, after `Halo` earlier ones. With 16 channels, the warp's
// second half takes the samples that follow the first half's.
template <int Steps, int Halo = 0, int Channels = kLaneChannels>
struct LaneColumns {
  using Whole = Stage<Halo + Steps * 32 / Channels, 3 * Channels>;

  static __device__ __forceinline__ int first_step() { return threadIdx.x % 32 / Channels * Steps; }

  // `time` is that of the stage's first row.
  __device__ __forceinline__ LaneColumns(const Whole& stage, const Row& row, int time)
      : own(stage.at(first_step(), threadIdx.x % Channels * 3)), kept(row.kept_from(time)) {
    if (const u32 later = Channels < 32 ? row.kept_from(time + Steps) : 0; first_step() > 0) kept = later;
  }

  __device__ __forceinline__ float z(int row, int which) const {
    return unless_padding(kept, row, float(own[row * 3 * Channels + which]));
  }

  __device__ __forceinline__ float next_u(Features& features, int row) const {
    return unless_padding(kept, row, features.key.next(z(row, kKey)) * features.value.next(z(row, kValue)));
  }

  __device__ __forceinline__ float next_gate(Features& features, int row) const {
    return kUngated ? 1 : unless_padding(kept, row, features.gate.next(z(row, kGate)));
  }

  const T* own;
  u32 kept;  // a bit for each of its rows that is no padding
};

}  // namespace shapejit
