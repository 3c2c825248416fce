#include "core/numbers.hpp"
#include "ops/fill_holes/operator.hpp"

namespace shapejit::detail::holes {
namespace {

constexpr std::int64_t kLargestBlock = 1024, kWarp = 32;

std::int64_t shared_bytes_of(const Grid& grid) {
  return grid.cells * std::int64_t{sizeof(Cell)} + (grid.labels + std::int64_t{1}) * std::int64_t{sizeof(abi::u32)};
}

// So many for each mask.
SizeExpr for_all(std::int64_t factor) { return SizeExpr{.factor = factor}.times(&LaunchArgs::count); }

class Builder {
 public:
  Builder(const Problem& problem, const std::string& name) : problem_(problem), plan_{.name = name} {
    plan_.generic = name == "generic";
    plan_.scratch.push_back({&LaunchArgs::packed, for_all(sizeof(PackedCell)).times(&LaunchArgs::cells)});
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = spec("fill_holes/pack", {{"kAligned", problem.aligned}}),
                              .blocks = for_all(1).times(&LaunchArgs::cells, kPackedCells),
                              .threads = kThreads,
                              .arguments = {&LaunchArgs::out, &LaunchArgs::masks, &LaunchArgs::packed}}));
  }

  // Its threads take equal numbers of cells, as nearly as whole warps can.
  Plan whole(const Grid& grid) && {
    const std::int64_t threads = ceil_div(grid.cells, ceil_div(grid.cells, kLargestBlock) * kWarp) * kWarp;
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = spec("fill_holes/whole", {{"kBlock", static_cast<int>(threads)}}),
                              .blocks = for_all(1),
                              .threads = static_cast<unsigned>(threads),
                              .shared_bytes = static_cast<std::size_t>(shared_bytes_of(grid)),
                              .arguments = {&LaunchArgs::out, &LaunchArgs::packed, &LaunchArgs::max_area}}));
    return std::move(plan_);
  }

  Plan phases() && {
    const auto labelling = field(&LaunchArgs::labelling);
    plan_.scratch.push_back({labelling / &Labelling::cells, for_all(sizeof(Cell)).times(&LaunchArgs::cells)});
    plan_.scratch.push_back({labelling / &Labelling::labels, for_all(sizeof(abi::u32)).times(&LaunchArgs::labels)});
    plan_.scratch.push_back({labelling / &Labelling::foreground, for_all(sizeof(abi::u32))});
    plan_.repeats.push_back({.steps = {.begin = 1, .end = 2},
                             .rounds = {.factor = std::int64_t{kSides} * kPhases},
                             .round = &LaunchArgs::round});
    plan_.steps.emplace_back(dependent_and_capped(
        {.spec = spec("fill_holes/phase", {}),
         .blocks = for_all(1).times(&LaunchArgs::cells, kThreads),
         .threads = kThreads,
         .arguments = {&LaunchArgs::out, &LaunchArgs::packed, &LaunchArgs::max_area, labelling, &LaunchArgs::round}}));
    return std::move(plan_);
  }

 private:
  [[nodiscard]] KernelSpec spec(const char* name, std::vector<Constant> more) const {
    more.insert(more.begin(), {{"T", problem_.dtype},
                               {"kHeight", plan_.generic ? abi::kDynamic : abi::i64{problem_.height}},
                               {"kWidth", plan_.generic ? abi::kDynamic : abi::i64{problem_.width}}});
    return built_in_spec(name, std::move(more));
  }

  const Problem& problem_;
  Plan plan_;
};

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch arch) {
  std::vector<Plan> all;
  const Grid grid = grid_of(problem.height, problem.width);
  if (shared_bytes_of(grid) <= arch.shared_bytes()) all.push_back(Builder(problem, "whole").whole(grid));
  all.push_back(Builder(problem, "phases").phases());
  all.push_back(Builder(problem, "generic").phases());
  return all;
}

std::vector<Problem> generic_variants(const Problem& problem) {
  const auto variant = [&](bool aligned) -> Problem {
    return {.height = 1, .width = kTileColumns, .dtype = problem.dtype, .aligned = aligned};
  };
  return {variant(true), variant(false)};
}

}  // namespace shapejit::detail::holes
