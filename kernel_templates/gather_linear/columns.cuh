// The columns of the concatenation that one lane takes in one step of the sum: a chunk's worth, `Spacing` apart. They
// may lie in several shards. Their offsets are worked out once, and serve every row of the array.
#pragma once

#include "shapejit/common/view.cuh"

namespace shapejit {

template <class T>
struct Elements {
  T at[kChunkElements<T>];
};

// For an array whose rows are whole, aligned chunks.
template <class T, Reuse Hint>
class AlignedColumns {
 public:
  using Values = Chunk;

  template <class Array, class Index>
  __device__ __forceinline__ AlignedColumns(const Array& array, Index first) {
    const auto width = static_cast<Index>(array.size(2));
    offset_ = Array::kOneShard ? i64(first) : array.offset(0, first / width, first % width);
  }

  __device__ __forceinline__ Chunk of(const T* row) const { return load_chunk<Hint>(row + offset_); }

 private:
  i64 offset_;
};

// For any strides. Columns past the last give zeros; the first must not be one of them.
template <class T, int Spacing>
class ScatteredColumns {
 public:
  using Values = Elements<T>;

  template <class Array, class Index>
  __device__ __forceinline__ ScatteredColumns(const Array& array, Index first) {
    const auto width = static_cast<Index>(array.size(2));
    const Index depth = static_cast<Index>(array.size(1)) * width;
    const bool whole = Array::kExactRows && depth % (kCount * Spacing) == 0;
    const Index shards_on = Array::kOneShard || Spacing == 1 ? 0 : Spacing / width;
    const Index columns_on = Spacing - shards_on * width;
    const u64 within_shard = array.offset(0, shards_on, columns_on) * sizeof(T);
    const u64 to_next_shard = within_shard + array.offset(0, 1, -array.size(2)) * sizeof(T);

    Index column = Array::kOneShard ? first : first % width;
    u64 bytes = array.offset(0, Array::kOneShard ? 0 : first / width, column) * sizeof(T);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      inside_[i] = i == 0 || whole || (i * Spacing < depth && first < depth - i * Spacing);
      bytes_[i] = bytes;
      column += columns_on;
      const bool crosses = !Array::kOneShard && column >= width;
      column -= crosses ? width : 0;
      bytes += crosses ? to_next_shard : within_shard;
    }
  }

  __device__ __forceinline__ Values of(const T* row) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kCount; ++i) values.at[i] = load_if<T>(inside_[i], reinterpret_cast<u64>(row) + bytes_[i]);
    return values;
  }

 private:
  static constexpr int kCount = kChunkElements<T>;
  u64 bytes_[kCount];
  bool inside_[kCount];
};

template <class T, class Array, int Spacing, Reuse Hint>
using Columns =
    typename Choose<Array::kChunked && Spacing == 1, AlignedColumns<T, Hint>, ScatteredColumns<T, Spacing>>::type;

}  // namespace shapejit
