#include "engine/plan.hpp"

#include <algorithm>
#include <cstring>

#include "common/abi.cuh"
#include "core/error.hpp"
#include "jit/specialise.hpp"

namespace shapejit::detail {
namespace {

constexpr std::int64_t kScratchAlignment = 256;

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::int64_t multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > std::int64_t{1} << 60)
    reject("the problem is too large for any memory");
  return product;
}

std::int64_t padded_bytes(const Scratch& scratch, const void* frame) {
  return ceil_div(scratch.bytes.in(frame), kScratchAlignment) * kScratchAlignment;
}

std::string summary_of(const KernelStep& step, const void* frame) {
  std::vector<std::string> constants;
  constants.reserve(step.spec.constants.size());
  for (const Constant& constant : step.spec.constants) {
    const bool dynamic = constant.value.index() == Constant::Value(abi::kDynamic).index() &&
                         std::get<abi::i64>(constant.value) == abi::kDynamic;
    constants.push_back(text("{}={}", constant.name, dynamic ? "dynamic" : describe(constant.value)));
  }
  return text("{}: {}{} blocks of {} threads, {} bytes shared; {}", step.spec.name,
              step.payload                          ? "exchanges, on at most "
              : step.blocks_per_multiprocessor != 0 ? "at most "
                                                    : "",
              step.blocks.in(frame), step.threads, step.shared_bytes, join(constants, " "));
}

std::int64_t bytes_sent(const Plan& plan, const void* frame, int from, int ranks) {
  std::int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    const auto* kernel = std::get_if<KernelStep>(&step);
    if (kernel == nullptr || !kernel->payload) continue;
    for (int to = 0; to < ranks; ++to)
      bytes += to == from ? 0 : kernel->crossing(frame, from, to, 0, kernel->payload->in(frame));
  }
  return bytes;
}

}  // namespace

Amount Amount::times(std::int64_t fixed, Field field, std::int64_t per) const {
  Amount result = *this;
  if (fixed == abi::kDynamic) {
    result.terms.push_back({.field = field, .per = per});
  } else {
    result.factor = multiply(factor, ceil_div(fixed, per));
  }
  return result;
}

std::int64_t Amount::product_in(const void* frame) const {
  std::int64_t product = factor;
  for (const Term& term : terms) {
    std::int64_t value = 0;
    std::memcpy(&value, static_cast<const char*>(frame) + term.field, sizeof(value));
    product = multiply(product, ceil_div(value, term.per));
  }
  return product;
}

std::int64_t workspace_bytes(const Plan& plan, const void* frame) {
  std::int64_t total = 0;
  for (const Scratch& scratch : plan.scratch) total += padded_bytes(scratch, frame);
  return total;
}

void assign_workspace(const Plan& plan, void* frame, void* workspace) {
  auto* next = static_cast<char*>(workspace);
  for (const Scratch& scratch : plan.scratch) {
    std::memcpy(static_cast<char*>(frame) + scratch.pointer, static_cast<const void*>(&next), sizeof(next));
    next += padded_bytes(scratch, frame);
  }
}

PlanInfo describe(const Plan& plan, const void* frame, int ranks) {
  PlanInfo info{
      .name = plan.name, .steps = {}, .workspace_bytes = workspace_bytes(plan, frame), .generic = plan.generic};
  for (const Step& step : plan.steps) {
    if (const auto* kernel = std::get_if<KernelStep>(&step)) {
      info.steps.push_back({.summary = summary_of(*kernel, frame), .kernel = kernel->spec});
    } else {
      info.steps.push_back(
          {.summary = text("cuBLASLt: a {} product", to_string(std::get<MatmulStep>(step).dtype)), .kernel = {}});
    }
  }
  for (int rank = 0; rank < ranks; ++rank)
    info.bytes_to_peers = std::max(info.bytes_to_peers, bytes_sent(plan, frame, rank, ranks));
  if (const std::int64_t rounds = plan.repeat ? plan.repeat->rounds.in(frame) : 1; rounds != 1) {
    for (std::size_t i = plan.repeat->begin; i < plan.repeat->end; ++i)
      info.steps[i].summary += text("; {} rounds", rounds);
  }
  return info;
}

std::vector<PlanInfo> describe(const std::vector<Plan>& plans, const void* frame, int ranks) {
  std::vector<PlanInfo> infos;
  infos.reserve(plans.size());
  for (const Plan& plan : plans) infos.push_back(describe(plan, frame, ranks));
  return infos;
}

}  // namespace shapejit::detail
