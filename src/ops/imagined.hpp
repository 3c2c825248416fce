// What follows from an operator's way of making a problem and its frame from a shape, with no real tensors.
#pragma once

#include "core/arch.hpp"
#include "engine/plan_info.hpp"

namespace shapejit::detail {

template <class Frame, auto Imagine, auto Plans>
struct Imagined {
  static auto problem_of(const Shape& shape, int ranks) {
    Frame frame{};
    return Imagine(shape, ranks, frame);
  }

  static std::vector<PlanInfo> explain(const Shape& shape, int ranks, std::string_view arch) {
    Frame frame{};
    return describe(Plans(Imagine(shape, ranks, frame), parse_arch(arch)), &frame, ranks);
  }
};

}  // namespace shapejit::detail
