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
  __device__ __forceinline__ Job(const Mixer& mixer, const Split& split, u32 segments)
      : row(mixer, blockIdx.x / split.across / segments),
        across(blockIdx.x % split.across),
        segment(blockIdx.x / split.across % segments),
        begin(segment * split.length),
        end(least(begin + split.length, mixer.length)) {}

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
    if (time + Unused < end) kAligned ? fetch_chunks(from, time, end, column) : fetch_elements(from, time, end, column);
    close_copy_group();
  }

  char* base;

 private:
  __device__ __forceinline__ void fetch_chunks(const Row& from, int time, int end, u32 column) const {
    constexpr int kChunks = kRowBytes / sizeof(Chunk);
    constexpr int kAcross = kChunks % 4 == 0 ? 4 : kChunks % 2 == 0 ? 2 : 8, kDown = 32 / kAcross;
    const int down = threadIdx.x % 32 / kAcross + Unused, across = threadIdx.x % kAcross * kChunkElements<T>;
    const int columns = 3 * from.mixer.channels - column - across;
    u64 source = from.z_address(time + down, column + across);
#pragma unroll
    for (int first = 0; first < Rows - Unused; first += kDown) {
      const bool exists = static_cast<u32>(time + down + first) < static_cast<u32>(end);
#pragma unroll
      for (int offset = 0; offset < Columns; offset += kAcross * kChunkElements<T>) {
        if ((first + kDown <= Rows - Unused || first + down < Rows) &&
            (kChunks % kAcross == 0 || offset + across < Columns))
          copy_chunk_async(at(first + down, offset + across), source + offset * sizeof(T), exists && offset < columns);
      }
      source += kDown * from.mixer.z.stride[1] * sizeof(T);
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

// A stage in which each lane has a channel, with the bits of its rows that are no padding.
template <int Rows>
struct LaneColumns {
  using Whole = Stage<Rows, 3 * kLaneChannels>;

  __device__ __forceinline__ LaneColumns(const Whole& stage, const Row& row, int time)
      : own(stage.at(0, threadIdx.x % 32 * 3)), kept(row.kept_from(time)) {}

  __device__ __forceinline__ float z(int row, int which) const {
    return unless_padding(kept, row, float(own[row * 3 * kLaneChannels + which]));
  }

  __device__ __forceinline__ float next_u(Features& features, int row) const {
    return unless_padding(kept, row, features.key.next(z(row, kKey)) * features.value.next(z(row, kValue)));
  }

  __device__ __forceinline__ float next_gate(Features& features, int row) const {
    return unless_padding(kept, row, features.gate.next(z(row, kGate)));
  }

  const T* own;
  const u32 kept;
};

}  // namespace shapejit
