// Some samples of neighbouring columns in a warp's shared memory, the latest first.
#pragma once

#include "shapejit/common/async.cuh"
#include "shapejit/hyena_mixer/row.cuh"

namespace shapejit {

// The part of an array that a strip stands for. Its first row is the sample before `top`, and its first column
// `origin`. Only times from 0 up to `length` exist, and columns from `first` up to `last`.
struct Patch {
  const Strided& array;
  const Row& row;
  int top, length;
  u32 origin, first, last;
};

// Every fourth row is followed by `Skew` bytes.
template <class Element, int Rows, int Columns, int Skew>
struct Strip {
  static constexpr int kRowBytes = Columns * sizeof(Element), kBytes = bytes_of_rows(Rows, kRowBytes, Skew);

  // `row` is a multiple of four, or of a power of two that is more than `further`.
  __device__ __forceinline__ Element* at(int row, int further, int column) const {
    return reinterpret_cast<Element*>(base + bytes_of_rows(row, kRowBytes, Skew) +
                                      bytes_of_rows(further, kRowBytes, Skew)) +
           column;
  }

  // What does not exist is zero. `Aligned` promises contiguous rows, in chunks that exist wholly or not at all.
  template <bool Aligned>
  __device__ __forceinline__ void fetch(const Patch& patch) const {
    if constexpr (Aligned) {
      each_chunk<Rows>(patch, [](Element* own, u64 address, bool exists) { copy_chunk_async(own, address, exists); });
    } else {
      each_element<Rows>(patch,
                         [](Element* own, u64 address, bool exists) { *own = load_if<Element>(exists, address); });
    }
  }

  // The first `Count` rows.
  template <bool Aligned, int Count>
  __device__ __forceinline__ void store(const Patch& patch) const {
    if constexpr (Aligned) {
      each_chunk<Count>(patch, [](Element* own, u64 address, bool exists) {
        const Chunk chunk = *reinterpret_cast<Chunk*>(own);
        if (exists) store_chunk_for_good(reinterpret_cast<void*>(address), chunk);
      });
    } else {
      each_element<Count>(patch, [](Element* own, u64 address, bool exists) {
        if (exists) *reinterpret_cast<Element*>(address) = *own;
      });
    }
  }

  char* base;

 private:
  static __device__ __forceinline__ bool has(const Patch& patch, int down, u32 column) {
    return static_cast<u32>(patch.top - 1 - down) < static_cast<u32>(patch.length) && column >= patch.first &&
           column < patch.last;
  }

  // The first term is the same for all of a lane's stages, and the second for all lanes.
  static __device__ __forceinline__ u64 address_of(const Patch& patch, int down, i64 across) {
    const i64 offset = offset_in(patch.array, patch.row.batch_row, patch.row.origin - 1 - down, 0) + across;
    return (reinterpret_cast<u64>(patch.array.data) + offset * sizeof(Element)) +
           patch.top * (patch.array.stride[1] * sizeof(Element));
  }

  // The lanes take whole rows at a time, so that each keeps to one column.
  template <int Count, class Visit>
  __device__ __forceinline__ void each_chunk(const Patch& patch, Visit visit) const {
    constexpr int kChunks = kRowBytes / sizeof(Chunk);
    constexpr int kDown = kChunks > 16 ? 1 : kChunks > 8 ? 2 : kChunks > 4 ? 4 : kChunks > 2 ? 8 : 16;
    const int down = threadIdx.x % 32 / (32 / kDown), across = threadIdx.x % (32 / kDown) * kChunkElements<Element>;
    if (across >= Columns) return;
    u64 address = address_of(patch, down, patch.origin + across);
#pragma unroll
    for (int first = 0; first < Count; first += kDown, address -= kDown * patch.array.stride[1] * sizeof(Element)) {
      if (first + kDown <= Count || first + down < Count)
        visit(at(first, down, across), address, has(patch, first + down, patch.origin + across));
    }
  }

  template <int Count, class Visit>
  __device__ __forceinline__ void each_element(const Patch& patch, Visit visit) const {
#pragma unroll 4
    for (u32 i = threadIdx.x % 32; i < Count * Columns; i += 32) {
      const u32 down = i / Columns, column = patch.origin + i % Columns;
      visit(at(0, down, i % Columns), address_of(patch, down, column * patch.array.stride[2]),
            has(patch, down, column));
    }
  }
};

}  // namespace shapejit
