// Plans in words and figures, for `explain`.
#include <algorithm>

#include "common/abi.cuh"
#include "core/text.hpp"
#include "jit/specialise.hpp"
#include "plan/planner.hpp"

namespace shapejit::detail {
namespace {

std::string summary_of(const KernelStep& step, const void* args) {
  const auto constants = texts_of(step.spec.constants, [](const Constant& constant) {
    const bool dynamic = constant.value == Constant::Value(abi::kDynamic);
    return text("{}={}", constant.name, dynamic ? "dynamic" : describe(constant.value));
  });
  const Launch custom = step.custom ? step.custom->geometry(args) : Launch();
  return text("{}: {}{} of {}, {} shared; {}", step.spec.name,
              step.payload                          ? "exchanges, on at most "
              : step.blocks_per_multiprocessor != 0 ? "at most "
                                                    : "",
              counted(step.custom ? custom.grid.count() : step.blocks.in(args), "block"),
              counted(step.custom ? custom.block.count() : step.block_threads(), "thread"),
              counted(step.custom ? custom.shared_bytes : step.shared_bytes, "byte"), join(constants, " "));
}

std::int64_t bytes_sent(const Plan& plan, const void* args, int from, int ranks) {
  std::int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    const auto* kernel = std::get_if<KernelStep>(&step);
    if (kernel == nullptr || !kernel->payload) continue;
    for (int to = 0; to < ranks; ++to)
      bytes += to == from ? 0 : kernel->crossing(args, from, to, 0, kernel->payload->in(args));
  }
  return bytes;
}

PlanInfo info_of(const Plan& plan, const void* args, std::int64_t reserved, int ranks) {
  std::vector<std::int64_t> offsets;
  PlanInfo info{.name = plan.name,
                .steps = {},
                .workspace_bytes = lay_out_scratch(plan, args, reserved, offsets),
                .generic = plan.generic};
  for (const Step& step : plan.steps) {
    if (const auto* kernel = std::get_if<KernelStep>(&step)) {
      info.steps.push_back({.summary = summary_of(*kernel, args), .kernel = kernel->spec});
    } else if (const auto* transform = std::get_if<TransformStep>(&step)) {
      info.steps.push_back(
          {.summary = text("cuFFT: {} of {} points in f32{}", counted(in_field(transform->rows).in(args), "transform"),
                           transform->size, transform->inverse ? ", back" : ""),
           .kernel = {}});
    } else {
      info.steps.push_back(
          {.summary = text("cuBLASLt: a product in {}", to_string(std::get<MatmulStep>(step).dtype)), .kernel = {}});
    }
  }
  for (int rank = 0; rank < ranks; ++rank)
    info.bytes_to_peers = std::max(info.bytes_to_peers, bytes_sent(plan, args, rank, ranks));
  for (const Repeat& repeat : plan.repeats) {
    const std::int64_t rounds = repeat.rounds.in(args);
    for (std::size_t i = repeat.steps.begin; rounds != 1 && i < repeat.steps.end; ++i)
      info.steps[i].summary += text("; {} rounds", rounds);
  }
  return info;
}

}  // namespace

std::string name_of_choice(std::span<const Constant> constants) {
  return join(texts_of(constants, [](const Constant& each) { return each.name + "=" + describe(each.value); }), ",");
}

std::vector<PlanInfo> describe(const std::vector<Plan>& plans, const void* args, std::int64_t reserved, int ranks) {
  return mapped<PlanInfo>(plans, [&](const Plan& plan) { return info_of(plan, args, reserved, ranks); });
}

}  // namespace shapejit::detail
