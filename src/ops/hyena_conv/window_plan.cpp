#include "ops/hyena_conv/plans.hpp"

namespace shapejit::detail::hyena {
namespace {

// A block for each part of each peer's message.
SizeExpr message_blocks(const Problem& problem, CountField bytes) {
  return SizeExpr{.factor = problem.ranks}.times(bytes, abi::kPartBytes);
}

void add_share(const Problem& problem, Plan& plan) {
  const SizeExpr floats{.factor = sizeof(float)};
  plan.scratch.push_back({field(&LaunchArgs::gathered) / &Filters::taps, floats.times(&LaunchArgs::gathered_taps)});
  plan.scratch.push_back({field(&LaunchArgs::gathered) / &Filters::bias, floats.times(&LaunchArgs::channels)});
  plan.steps.emplace_back(dependent_and_capped(
      {.spec = built_in_spec("hyena_conv/share", {{"H", problem.filter_dtype}, {"kRanks", int{problem.ranks}}}),
       .blocks = message_blocks(problem, &LaunchArgs::share_bytes),
       .threads = kMessageThreads,
       .arguments = {&LaunchArgs::gathered, &LaunchArgs::filters, &LaunchArgs::extent},
       .payload = in_field(&LaunchArgs::share_bytes)}));
}

void add_halo(const Problem& problem, Plan& plan) {
  constexpr auto kBytes = &LaunchArgs::halo_bytes;
  const auto to_successors = [ranks = int{problem.ranks}](const void* args, int from, int to, std::int64_t begin,
                                                          std::int64_t end) {
    return chunk_wanted(from, to, static_cast<const LaunchArgs*>(args)->extent.chunks, ranks) == kNobody ? 0
                                                                                                         : end - begin;
  };
  plan.scratch.push_back({field(&LaunchArgs::history) / &History::data, SizeExpr{.factor = 2}.times(kBytes)});
  plan.scratch.push_back({field(&LaunchArgs::history) / &History::poison, {.factor = sizeof(float)}});
  plan.steps.emplace_back(dependent_and_capped(
      {.spec = built_in_spec("hyena_conv/halo", {{"T", problem.dtype}, {"kRanks", int{problem.ranks}}}),
       .blocks = message_blocks(problem, kBytes),
       .threads = kMessageThreads,
       .arguments = {&LaunchArgs::history, &LaunchArgs::x2, &LaunchArgs::v, &LaunchArgs::extent, &LaunchArgs::filters},
       .payload = in_field(kBytes),
       .piece_unit = 4 * size_of(wide_type(problem.dtype)),
       .traffic = to_successors}));
}

}  // namespace

void gather_surroundings(const Problem& problem, Plan& plan) {
  if (problem.sharded) add_share(problem, plan);
  if (problem.ranks > 1) add_halo(problem, plan);
}

Plan brief_plan(const Problem& problem) {
  return {.name = "brief",
          .steps = {dependent_and_capped(
              {.spec = built_in_spec("hyena_conv/brief", {{"T", problem.dtype}, {"H", problem.filter_dtype}}),
               .blocks = in_field(&LaunchArgs::brief_blocks),
               .threads = kBriefThreads,
               .arguments = {&LaunchArgs::out, &LaunchArgs::x1, &LaunchArgs::x2, &LaunchArgs::v, &LaunchArgs::extent,
                             &LaunchArgs::filters}})}};
}

Plan window_plan(const Problem& problem, const std::string& name) {
  Plan plan{.name = name, .generic = name == "generic"};
  gather_surroundings(problem, plan);
  const int halo = !plan.generic ? 1 << problem.bits : problem.dtype == DType::f32 ? kMostF32Halo : kMostHalo;
  const bool across = problem.apart && !plan.generic;
  plan.steps.emplace_back(
      KernelStep{.spec = built_in_spec("hyena_conv/window", {{"T", problem.dtype},
                                                             {"H", gathered_type(problem)},
                                                             {"kHalo", halo},
                                                             {"kTensorCores", name == "toeplitz"},
                                                             {"kExact", !plan.generic},
                                                             {"kHistory", problem.ranks > 1},
                                                             {"kAcross", across},
                                                             access_constant("kX1Access", problem.x1, plan),
                                                             access_constant("kX2Access", problem.x2, plan),
                                                             access_constant("kVAccess", problem.v, plan),
                                                             access_constant("kOutAccess", problem.out, plan)}),
                 .blocks = in_field(&LaunchArgs::tiles, kTileWarps),
                 .threads = 32 * kTileWarps,
                 .shared_bytes = across ? hand_over_bytes(problem.dtype, signal_quads(halo) + signal_quads(0))
                                        : stage_bytes(problem.dtype, kTileWarps),
                 .arguments = {&LaunchArgs::out, &LaunchArgs::x1, &LaunchArgs::x2, &LaunchArgs::v, &LaunchArgs::extent,
                               problem.sharded ? &LaunchArgs::gathered : &LaunchArgs::filters, &LaunchArgs::history},
                 .dependent = true});
  return plan;
}

}  // namespace shapejit::detail::hyena
