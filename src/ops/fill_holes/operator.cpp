#include "ops/fill_holes/operator.hpp"

#include "core/error.hpp"
#include "op/declare.hpp"

namespace shapejit {
namespace detail::holes {
namespace {

// This keeps a mask's labels and areas within 31 bits.
constexpr std::int64_t kMostPixels = 1 << 30;

void check_size(const FillHoles& call, const RankInfo& /*ranks*/) {
  const Dims& sizes = call.masks.sizes();
  if (sizes[2] > 0 && sizes[1] > kMostPixels / sizes[2])
    reject("fill_holes: masks is {}, but a mask may have at most 2^30 pixels", to_string(sizes));
}

// The stride of an axis with one entry means nothing.
bool is_in_place(const FillHoles& call, const RankInfo& /*ranks*/) {
  for (std::size_t axis = 0; axis < call.out.sizes().size(); ++axis) {
    if (call.out.sizes()[axis] > 1 && call.out.strides()[axis] != call.masks.strides()[axis]) return false;
  }
  return call.out.data() == call.masks.data();
}

const Declaration& kFillHoles = Declare<FillHoles>("fill_holes", "N H=288 W=288 dtype=f32|bf16|f16 max_area=16")
                                    .in(&FillHoles::masks, "masks: dtype[N, H, W]")
                                    .in(&FillHoles::max_area, "max_area")
                                    .out(&FillHoles::out, "out: like masks")
                                    .in_place("out", "masks", is_in_place, "work in place: out is then masks itself")
                                    .check(check_size)
                                    .planner(prepare, plans, generic_variants)
                                    .reference(compare_with_reference)
                                    .listed();

}  // namespace
}  // namespace detail::holes

void fill_holes(Engine& engine, const FillHoles& call, Stream stream) {
  detail::queue(detail::holes::kFillHoles, engine, &call, stream);
}

}  // namespace shapejit
