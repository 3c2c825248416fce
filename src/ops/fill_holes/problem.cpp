#include <algorithm>

#include "ops/fill_holes/operator.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::holes {
namespace {

abi::View stack_view(const Tensor& stack) {
  const Dims &sizes = stack.sizes(), &strides = stack.strides();
  return make_view(stack.data(), {sizes[0], sizes[1], sizes[2]}, {strides[0], strides[1], strides[2]});
}

bool has_aligned_tiles(const abi::View& view, DType dtype) {
  const auto tile_bytes = static_cast<std::uintptr_t>(size_of(dtype)) * kTileColumns;
  const bool laid_out = view.stride[2] == 1 && (view.stride[0] | view.stride[1]) % kTileColumns == 0 &&
                        reinterpret_cast<std::uintptr_t>(view.data) % tile_bytes == 0;
  return view.size[2] % kTileColumns == 0 && (laid_out || view.size[0] == 0);
}

}  // namespace

Problem prepare(const FillHoles& call, const RankInfo& /*ranks*/, LaunchArgs& args) {
  args.out = stack_view(call.out);
  args.masks = stack_view(call.masks);
  const bool has_pixels = args.out.size[1] > 0 && args.out.size[2] > 0;
  const std::int64_t height = has_pixels ? args.out.size[1] : 1, width = has_pixels ? args.out.size[2] : 1;
  const Grid grid = grid_of(height, width);
  args.count = has_pixels ? args.out.size[0] : 0;
  args.cells = grid.cells;
  args.labels = grid.labels;
  args.max_area = static_cast<abi::u32>(std::clamp<std::int64_t>(call.max_area, 0, height * width));
  const DType dtype = call.masks.dtype();
  return {.height = static_cast<std::int32_t>(height),
          .width = static_cast<std::int32_t>(width),
          .dtype = dtype,
          .aligned = has_pixels && has_aligned_tiles(args.masks, dtype) && has_aligned_tiles(args.out, dtype)};
}

}  // namespace shapejit::detail::holes
