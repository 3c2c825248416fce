#include "core/error.hpp"
#include "device/cuda/context.hpp"

namespace shapejit::detail::cuda {
namespace {

// A copy heeds the type only for its width, and to add floating values.
CUtensorMapDataType map_type_of(const ElementType& type) {
  if (type.kind == ElementType::Kind::brain_floating) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  switch (type.bytes) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return type.is_floating() ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return type.is_floating() ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_INT32;
    default: return type.is_floating() ? CU_TENSOR_MAP_DATA_TYPE_FLOAT64 : CU_TENSOR_MAP_DATA_TYPE_INT64;
  }
}

constexpr std::size_t kMaxAxes = 5;

}  // namespace

TensorMap encode_tensor_map(const ContextRef& context, const Tensor& tensor, const Dims& box, Swizzle swizzle) {
  const auto refuse = [&] {
    reject(
        "make_tensor_map: a {} tensor of sizes {} and strides {} with the box {} breaks a rule: 1 to 5 axes in both, a "
        "contiguous "
        "innermost axis, the address, the other strides and a box's row in multiples of 16 bytes, box sides from 1 to "
        "256, and a "
        "box's row no longer than the swizzle",
        to_string(tensor.dtype()), to_string(tensor.sizes()), to_string(tensor.strides()), to_string(box));
  };
  const std::size_t axes = tensor.sizes().size();
  if (size_of(tensor.dtype()) > 8)
    reject("make_tensor_map: {} is too wide; view the tensor as f64", to_string(tensor.dtype()));
  if (axes == 0 || axes > kMaxAxes || box.size() != axes ||
      (tensor.sizes()[axes - 1] > 1 && tensor.strides()[axes - 1] != 1))
    refuse();

  std::array<cuuint64_t, kMaxAxes> sizes{};
  std::array<cuuint64_t, kMaxAxes> stride_bytes{};
  std::array<cuuint32_t, kMaxAxes> sides{};
  const std::array<cuuint32_t, kMaxAxes> steps{1, 1, 1, 1, 1};
  for (std::size_t i = 0; i < axes; ++i) {
    const std::size_t axis = axes - 1 - i;
    if (box[axis] < 1 || box[axis] > 256) refuse();
    sizes[i] = static_cast<cuuint64_t>(tensor.sizes()[axis]);
    stride_bytes[i] = static_cast<cuuint64_t>(tensor.strides()[axis] * size_of(tensor.dtype()));
    sides[i] = static_cast<cuuint32_t>(box[axis]);
  }

  const ScopedContext entered(context);
  CUtensorMap map{};
  const CUresult result = driver().cuTensorMapEncodeTiled(
      &map, map_type_of(element_type(tensor.dtype())), static_cast<cuuint32_t>(axes), tensor.data(), sizes.data(),
      &stride_bytes[1], sides.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      static_cast<CUtensorMapSwizzle>(swizzle), CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result == CUDA_ERROR_INVALID_VALUE) refuse();
  check(result, "encode a tensor map");
  return std::bit_cast<TensorMap>(map);
}

}  // namespace shapejit::detail::cuda
