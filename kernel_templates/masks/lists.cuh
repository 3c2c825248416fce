// Typed access to the lists that have a value for each object.
#pragma once

#include "shapejit/common/types.cuh"
#include "shapejit/masks/abi.cuh"

namespace shapejit {

using namespace abi::masks;

template <class T>
__device__ __forceinline__ T& entry(const List& list, i64 object) {
  return static_cast<T*>(list.data)[object * list.stride];
}

__device__ __forceinline__ float score_of(const List& scores, i64 object) {
  return float_at(scores.data, object * scores.stride, scores.element);
}

__device__ __forceinline__ i64 integer_of(const List& list, i64 object) {
  return list.element == Element::int64 ? entry<i64>(list, object) : entry<int>(list, object);
}

}  // namespace shapejit
