#include "ops/hyena_conv/plans.hpp"

namespace shapejit::detail::hyena {
namespace {

// A block for each part of each peer's message.
Amount message_blocks(const Problem& problem, Field bytes) {
  return Amount{.factor = problem.ranks}.times(abi::kDynamic, bytes, abi::kPartBytes);
}

void add_share(const Problem& problem, Plan& plan) {
  const Amount floats{.factor = sizeof(float)};
  plan.scratch.push_back({offsetof(Frame, gathered.taps), floats.times(abi::kDynamic, offsetof(Frame, gathered_taps))});
  plan.scratch.push_back({offsetof(Frame, gathered.bias), floats.times(abi::kDynamic, offsetof(Frame, channels))});
  plan.steps.emplace_back(KernelStep{
      .spec = built_in_spec("hyena_conv/share", {{"H", problem.filter_dtype}, {"kRanks", int{problem.ranks}}}),
      .blocks = message_blocks(problem, offsetof(Frame, share_bytes)),
      .threads = kMessageThreads,
      .arguments = {offsetof(Frame, gathered), offsetof(Frame, filters), offsetof(Frame, extent)},
      .payload = in_field(offsetof(Frame, share_bytes))});
}

void add_halo(const Problem& problem, Plan& plan) {
  constexpr Field kBytes = offsetof(Frame, halo_bytes);
  const auto to_successors = [ranks = int{problem.ranks}](const void* frame, int from, int to, std::int64_t begin,
                                                          std::int64_t end) {
    return chunk_wanted(from, to, static_cast<const Frame*>(frame)->extent.chunks, ranks) == kNobody ? 0 : end - begin;
  };
  plan.scratch.push_back({offsetof(Frame, history.data), Amount{.factor = 2}.times(abi::kDynamic, kBytes)});
  plan.scratch.push_back({offsetof(Frame, history.poison), {.factor = sizeof(float)}});
  plan.steps.emplace_back(
      KernelStep{.spec = built_in_spec("hyena_conv/halo", {{"T", problem.dtype}, {"kRanks", int{problem.ranks}}}),
                 .blocks = message_blocks(problem, kBytes),
                 .threads = kMessageThreads,
                 .arguments = {offsetof(Frame, history), offsetof(Frame, x2), offsetof(Frame, v),
                               offsetof(Frame, extent), offsetof(Frame, filters)},
                 .payload = in_field(kBytes),
                 .traffic = to_successors});
}

}  // namespace

Plan brief_plan(const Problem& problem) {
  return {.name = "brief",
          .steps = {
              KernelStep{.spec = built_in_spec("hyena_conv/brief", {{"T", problem.dtype}, {"H", problem.filter_dtype}}),
                         .blocks = in_field(offsetof(Frame, brief_blocks)),
                         .threads = kBriefThreads,
                         .arguments = {offsetof(Frame, out), offsetof(Frame, x1), offsetof(Frame, x2),
                                       offsetof(Frame, v), offsetof(Frame, extent), offsetof(Frame, filters)}}}};
}

Plan window_plan(const Problem& problem, const std::string& name) {
  Plan plan{.name = name, .generic = name == "generic"};
  if (problem.sharded) add_share(problem, plan);
  if (problem.ranks > 1) add_halo(problem, plan);
  const int halo = !plan.generic ? 1 << problem.bits : problem.dtype == DType::f32 ? kMostF32Halo : kMostHalo;
  plan.steps.emplace_back(KernelStep{
      .spec = built_in_spec("hyena_conv/window", {{"T", problem.dtype},
                                                  {"H", problem.sharded ? DType::f32 : problem.filter_dtype},
                                                  {"kHalo", halo},
                                                  {"kTensorCores", name == "toeplitz"},
                                                  {"kExact", !plan.generic},
                                                  {"kHistory", problem.ranks > 1},
                                                  {"kAligned", problem.quads && !plan.generic},
                                                  {"kOutAligned", problem.out_quads && !plan.generic}}),
      .blocks = in_field(offsetof(Frame, tiles), kTileWarps),
      .threads = 32 * kTileWarps,
      .shared_bytes = stage_bytes(problem.dtype, kTileWarps),
      .arguments = {offsetof(Frame, out), offsetof(Frame, x1), offsetof(Frame, x2), offsetof(Frame, v),
                    offsetof(Frame, extent), problem.sharded ? offsetof(Frame, gathered) : offsetof(Frame, filters),
                    offsetof(Frame, history)}});
  return plan;
}

}  // namespace shapejit::detail::hyena
