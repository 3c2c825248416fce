#include <bit>

#include "core/error.hpp"
#include "ops/rope_index/operator.hpp"

namespace shapejit::detail::mrope {
namespace {

using Constants = std::vector<Constant>;

constexpr unsigned kTileWarps = 16;
constexpr unsigned kAccumulateThreads = 512;

constexpr auto kResults = &LaunchArgs::results;
constexpr auto kTokens = &LaunchArgs::tokens;
constexpr auto kGrids = &LaunchArgs::grids;
constexpr auto kWorkspace = &LaunchArgs::workspace;
constexpr auto kStatus = &LaunchArgs::status;
constexpr auto kCarried = &LaunchArgs::carried;

std::string describe_fault(const FaultDetails& details) {
  const auto fault = std::bit_cast<rope::Report>(details);
  const char* kind = fault.video != 0 ? "video" : "image";
  const std::string block = text("rope_index: row {}, block {}", fault.row, fault.block);
  const std::string grid = text("{}_grid_thw[{}]", kind, fault.grid);
  switch (fault.flaw) {
    case rope::Flaw::missing:
      return text("{} needs {}, but only {} {} grids were given", block, grid, fault.grid, kind);
    case rope::Flaw::sizes:
      return text(
          "{}: {} is [{}, {}, {}], but sizes must be from 1 to 2^31 - 2, and height and width multiples of "
          "spatial_merge_size {}",
          block, grid, fault.frames, fault.height, fault.width, fault.merge);
    case rope::Flaw::seconds:
      return text(
          "{}: second_per_grid_ts[{}] and tokens_per_second must give times that are finite and below 2^53, "
          "but {} frames in steps of {} do not",
          block, fault.grid, fault.frames, fault.step);
    case rope::Flaw::none: break;
  }
  return text(
      "{} has {} {} tokens, but {}{} needs {:.0f} ({} x {} x {} after merging); was the prompt truncated, or "
      "are the grids out of order?",
      block, fault.placeholders, kind, fault.split != 0 ? "a frame of " : "", grid,
      1.0 * fault.frames * fault.height * fault.width, fault.frames, fault.height, fault.width);
}

SizeExpr count_in(CountField field, std::size_t factor) {
  return SizeExpr{.factor = static_cast<std::int64_t>(factor)}.times(field);
}

// Each kernel gets only the constants that it uses, so that problems share kernels where they can.
KernelSpec kernel(std::string_view file, std::initializer_list<Constants> groups) {
  Constants all;
  for (const Constants& group : groups) all.insert(all.end(), group.begin(), group.end());
  return built_in_spec(file, std::move(all));
}

Constants for_reading(const Problem& problem) {
  return {{"Mark", problem.mark},
          {"Mask", problem.mask},
          {"kMasked", problem.masked},
          {"kCarried", static_cast<unsigned>(problem.carries ? kMostRopeHostValues : 1)}};
}

Constants for_blocks(const RopeConvention& rules) {
  return {{"kByTokenType", rules.by_token_type},
          {"kClock", static_cast<int>(rules.clock)},
          {"kImageFrames", rules.image_frames},
          {"kSplitVideos", rules.split_videos},
          {"kResumeAfterSide", rules.resume_after_side}};
}

Constants for_writing(const RopeConvention& rules) {
  return {{"kPadding", int{rules.padding}}, {"kUnpaddedDelta", rules.unpadded_delta}};
}

Plan direct(const Problem& problem) {
  const Constants sizes{
      {"kWords", static_cast<unsigned>(problem.scale == Scale::direct ? kMostDirectWords : kMostDirectWords / 2)},
      {"kMostGrids", unsigned{kMostDirectGrids}},
      {"kReaders", unsigned{kDirectSliceWords}}};
  const RopeConvention& rules = problem.convention;
  return {.name = "direct",
          .steps = {dependent_and_capped({.spec = kernel("rope_index/direct", {sizes, for_reading(problem),
                                                                               for_blocks(rules), for_writing(rules)}),
                                          .blocks = in_field(&LaunchArgs::direct_jobs),
                                          .threads = 32 * (kDirectSliceWords + 2),
                                          .arguments = {kResults, kTokens, kGrids, kStatus, kCarried}})},
          .reporting = {{.status = kStatus, .describe = describe_fault}}};
}

std::vector<Scratch> scratch_for(const RopeConvention& rules) {
  using rope::Workspace;
  constexpr auto kTiles = &LaunchArgs::tiles;
  std::vector<Scratch> scratch{
      {field(kWorkspace) / &Workspace::words, count_in(kTiles, rope::kTileWords * sizeof(rope::Word))},
      {field(kWorkspace) / &Workspace::spans, count_in(kTiles, sizeof(rope::Span))},
      {field(kWorkspace) / &Workspace::entries, count_in(&LaunchArgs::entries, sizeof(rope::Entry))},
      {field(kWorkspace) / &Workspace::tally, {.factor = sizeof(rope::Tally)}}};
  if (rules.resume_after_side)
    scratch.push_back({field(kWorkspace) / &Workspace::rows, count_in(&LaunchArgs::rows, sizeof(rope::RowEnd))});
  return scratch;
}

Plan in_tiles(const Problem& problem, const std::string& name) {
  const bool accumulates = name != "tiled";
  const RopeConvention& rules = problem.convention;
  Plan plan{.name = name,
            .scratch = scratch_for(rules),
            .reporting = {{.status = kStatus, .describe = describe_fault}},
            .generic = name == "generic"};
  plan.steps.emplace_back(dependent_and_capped(
      {.spec = kernel("rope_index/survey", {for_reading(problem), for_blocks(rules), {{"kReaders", kTileWarps}}}),
       .blocks = in_field(&LaunchArgs::survey_jobs),
       .threads = 32 * kTileWarps,
       .arguments = {kWorkspace, kTokens, kGrids, kCarried}}));
  if (accumulates) {
    plan.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec("rope_index/accumulate", {{"kByTokenType", rules.by_token_type},
                                                                              {"kThreads", kAccumulateThreads}}),
                              .blocks = {},
                              .threads = kAccumulateThreads,
                              .arguments = {kWorkspace, kTokens}}));
  }
  const Constants layout{{"kAccumulated", accumulates}, {"kWriters", kTileWarps}};
  plan.steps.emplace_back(
      dependent_and_capped({.spec = kernel("rope_index/place", {layout, for_blocks(rules), for_writing(rules)}),
                            .blocks = in_field(&LaunchArgs::tiles),
                            .threads = 32 * (kTileWarps + 1),
                            .arguments = {kResults, kWorkspace, kTokens, kGrids, kStatus}}));
  return plan;
}

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch /*arch*/) {
  if (problem.scale == Scale::empty) return {Plan{.name = "empty"}};
  std::vector<Plan> candidates;
  if (problem.scale <= Scale::direct) candidates.push_back(direct(problem));
  candidates.push_back(in_tiles(problem, problem.scale <= Scale::tiled ? "tiled" : "scanned"));
  candidates.push_back(in_tiles(problem, "generic"));
  return candidates;
}

// A batch of text alone has no tables to carry, so a program that carries some meets both kinds.
std::vector<Problem> generic_variants(const Problem& problem) {
  std::vector<Problem> all(2, problem);
  all[0].scale = all[1].scale = Scale::any;
  all[0].carries = false;
  all[1].carries = true;
  return all;
}

}  // namespace shapejit::detail::mrope
