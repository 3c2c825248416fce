// Constants: T, kHeight, kWidth.
#pragma once

#include "shapejit/common/view.cuh"
#include "shapejit/fill_holes/abi.cuh"

namespace shapejit {

using namespace abi::holes;

using Masks = Array3<T, abi::kStrided, abi::kDynamic, kHeight, kWidth>;

__device__ __forceinline__ Grid grid_of(const Masks& masks) {
  return abi::holes::grid_of(masks.size(1), masks.size(2));
}

}  // namespace shapejit
