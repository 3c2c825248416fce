#include "core/numbers.hpp"
#include "ops/hyena_mixer/operator.hpp"

namespace shapejit::detail::mixer {
namespace {

using Constants = std::vector<Constant>;

constexpr std::int64_t kMostKeepBlocks = 1024;

class Builder {
 public:
  Builder(const Problem& problem, const std::string& name, Arch arch, Goal goal)
      : problem_(problem), arch_(arch), goal_(goal), plan_{.name = name, .generic = name == "generic"} {}

  Plan build() && {
    if (!problem_.one_token) {
      sequence();
    } else if (goal_ >= Goal::sums) {
      one_token();
    }
    return std::move(plan_);
  }

 private:
  void one_token() {
    const int lanes = plan_.generic ? kGenericStepLanes : step_lanes(problem_);
    const auto each = static_cast<int>(
        plan_.generic ? 4 : std::clamp<std::int64_t>(ceil_div(problem_.taps - (problem_.modal ? 0 : 1), lanes), 1, 8));
    const bool dense = !plan_.generic && problem_.dense_channels > 0;
    const FieldOf<Grid> grid = plan_.generic ? &LaunchArgs::generic_step : &LaunchArgs::step;
    add({.spec = spec("step",
                      {{"kModal", problem_.modal},
                       {"kLanes", lanes},
                       {"kEach", each},
                       {"kDense", dense},
                       {"kChannels", dense ? problem_.dense_channels : 0},
                       {"kGroupDim", dense ? problem_.dense_group_dim : 0},
                       {"kTaps", dense ? int{problem_.taps} : 0},
                       {"kTapStride", dense && problem_.flipped ? -1 : 1}},
                      goal_ == Goal::sums),
         .blocks = in_field(grid / &Grid::blocks),
         .threads = kStepThreads,
         .arguments = {&LaunchArgs::mixer}});
  }

  // Across ranks, a chunk's values of u need the rows of z before it, and its results those values or the modes.
  void sequence() {
    const bool grouped = problem_.ranks > 1, through_workspace = problem_.stateful && (grouped || problem_.segmented);
    if (through_workspace) add_state_scratch(&Mixer::after, &StateSizes::after_bytes);
    if (grouped) {
      add_state_scratch(&Mixer::before, &StateSizes::before_bytes);
      plan_.scratch.push_back({field(&LaunchArgs::mixer) / &Mixer::poison, {.factor = sizeof(float)}});
      pass_on(Carried::rows, &LaunchArgs::recent);
    }
    if (goal_ == Goal::rows) return;
    if (chained()) {
      clear_chains();
    } else if (problem_.segmented) {
      plan_.scratch.push_back({field(&LaunchArgs::mixer) / &Mixer::summaries, in_field(&LaunchArgs::summary_bytes)});
      scan(true);
    }
    if (grouped) pass_on(problem_.modal ? Carried::modes : Carried::values, &LaunchArgs::inner);
    if (goal_ == Goal::inner) return;
    problem_.modal ? scan(false) : apply_taps();
    if (through_workspace) {
      keep();
    } else if (problem_.stateful && !problem_.modal) {
      advance();
    }
  }

  [[nodiscard]] bool chained() const { return plan_.name == "chained"; }
  [[nodiscard]] int width() const { return plan_.generic ? kMostWidth : problem_.width; }
  [[nodiscard]] int lane_stage_bytes(int rows, int channels = kLaneChannels) const {
    return bytes_of_rows(rows, static_cast<int>(3 * channels * size_of(problem_.dtype)));
  }

  void add(KernelStep step) {
    step.dependent = true;
    plan_.steps.emplace_back(std::move(step));
  }

  [[nodiscard]] KernelSpec spec(const std::string& file, Constants constants, bool ungated = false) const {
    std::ranges::move(row_constants(problem_, plan_.generic, ungated), std::back_inserter(constants));
    return built_in_spec("hyena_mixer/" + file, std::move(constants));
  }

  // With those of stage.cuh too.
  [[nodiscard]] KernelSpec staged_spec(const std::string& file, Constants constants, bool ungated) const {
    constants.push_back({"kAligned", problem_.aligned && !plan_.generic});
    constants.push_back({"kOutStride", plan_.generic ? abi::kDynamic : abi::i64{problem_.out_stride}});
    return spec(file, std::move(constants), ungated);
  }

  void by_warps(const std::string& file, Constants constants, FieldOf<Grid> grid, int bytes_of_each) {
    add({.spec = staged_spec(file, std::move(constants), goal_ == Goal::sums),
         .blocks = in_field(grid / &Grid::blocks),
         .threads = 32 * kWarps,
         .shared_bytes = static_cast<std::size_t>(kWarps * bytes_of_each),
         .arguments = {&LaunchArgs::mixer, grid / &Grid::split}});
  }

  void apply_taps() {
    if (plan_.name == "window") {
      const int stages = problem_.dtype == DType::f32 ? 2 : 3;
      by_warps("window", {{"kTaps", int{problem_.taps}}, {"kStages", stages}}, &LaunchArgs::window,
               stages * lane_stage_bytes(kWindowSteps));
    } else if (plan_.name == "toeplitz") {
      const int stages = 4;
      by_warps(
          "toeplitz", {{"kShifts", (problem_.taps + 14) / 16 + 1}, {"kStages", stages}, {"kPaired", problem_.paired}},
          &LaunchArgs::toeplitz,
          stages * bytes_of_rows(kProductHalo + kProductSteps, 2 * product_columns(problem_.paired), kProductSkew));
    } else {
      by_warps("direct", {}, &LaunchArgs::direct, lane_stage_bytes(kDirectSteps));
    }
  }

  // A block has a multiprocessor to itself unless there are more blocks than those. More than 16 modes need the
  // registers of a smaller block.
  void scan(bool sums) {
    const int modes = plan_.generic ? kMostModes : problem_.taps;
    const int steps = plan_.generic || problem_.dtype == DType::f32 ? 12 : 24;
    const int channels = plan_.generic ? kLaneChannels : scan_channels(problem_);
    const auto each = static_cast<int>(2 * lane_stage_bytes(width() - 1 + steps * kLaneChannels / channels, channels) +
                                       ceil_div(modes, 4) * 16 * kLaneChannels);
    int warps = problem_.crowded || modes > 16 ? 8 : 16;
    const auto of_filter = static_cast<int>((ceil_div(modes, 4) * 4 + steps) * channels * 4 + 16);
    while (warps * each + of_filter > arch_.shared_bytes()) warps /= 2;
    const bool ends = sums || (problem_.ranks == 1 && (problem_.stateful || plan_.generic));
    const auto grid = field(plan_.generic ? &LaunchArgs::generic_scan : &LaunchArgs::scan);
    const auto summing = field(plan_.generic ? &LaunchArgs::generic_summing_blocks : &LaunchArgs::summing_blocks);
    add({.spec = staged_spec("scan",
                             {{"kModes", modes},
                              {"kChannels", channels},
                              {"kScanWarps", warps},
                              {"kSteps", steps},
                              {"kChained", chained()},
                              {"kSums", sums},
                              {"kEnds", ends}},
                             goal_ == Goal::sums && !sums),
         .blocks = in_field(sums ? summing : grid / &Grid::blocks),
         .threads = static_cast<unsigned>(32 * warps),
         .shared_bytes = static_cast<std::size_t>(warps * each + of_filter),
         .arguments = {&LaunchArgs::mixer, grid / &Grid::split,
                       sums ? field(&LaunchArgs::summed_segments) : grid / &Grid::split / &Split::segments}});
  }

  void clear_chains() {
    const auto chains = field(&LaunchArgs::mixer) / &Mixer::chains;
    plan_.scratch.push_back({chains, SizeExpr{.factor = sizeof(abi::u64)}.times(&LaunchArgs::chain_words)});
    add({.spec = built_in_spec("hyena_mixer/clear", {}),
         .blocks = in_field(&LaunchArgs::chain_words, kKeepThreads),
         .threads = kKeepThreads,
         .arguments = {chains, &LaunchArgs::chain_words}});
  }

  void advance() {
    const auto grid = field(&LaunchArgs::advance);
    add({.spec = spec("advance", {}),
         .blocks = in_field(grid / &Grid::blocks),
         .threads = 32 * kWarps,
         .arguments = {&LaunchArgs::mixer, grid / &Grid::split / &Split::across}});
  }

  void add_state_scratch(State Mixer::* state, std::int64_t StateSizes::* bytes) {
    const auto both = field(&LaunchArgs::mixer) / state;
    plan_.scratch.push_back({both / &State::recent / &Strided::data, in_field(field(&LaunchArgs::recent) / bytes)});
    plan_.scratch.push_back({both / &State::inner / &Strided::data, in_field(field(&LaunchArgs::inner) / bytes)});
  }

  void pass_on(Carried what, FieldOf<StateSizes> sizes) {
    const int ranks = problem_.ranks;
    for (int chunk = 0; chunk < problem_.chunks; ++chunk) {
      const auto traffic = [=](const void* args, int from, int to, std::int64_t begin, std::int64_t end) {
        return is_wanted(static_cast<const LaunchArgs*>(args)->mixer, what, place_of(from, chunk, ranks), to, ranks)
                   ? end - begin
                   : 0;
      };
      add({.spec = spec("pass_on", {{"kRanks", ranks}, {"kCarried", static_cast<int>(what)}}),
           .blocks = SizeExpr{.factor = ranks}.times(sizes / &StateSizes::sent_bytes, abi::kPartBytes),
           .threads = kMessageThreads,
           .arguments = {&LaunchArgs::mixer, field(&LaunchArgs::scan) / &Grid::split, &LaunchArgs::state},
           .literals = {chunk},
           .payload = in_field(sizes / &StateSizes::sent_bytes),
           .piece_unit = sizeof(float),
           .traffic = traffic,
           .most_blocks = std::int64_t{ranks} * abi::kMaxParts});
    }
  }

  void keep() {
    add({.spec = built_in_spec("hyena_mixer/keep", {}),
         .blocks = in_field(&LaunchArgs::state_elements, kKeepThreads),
         .threads = kKeepThreads,
         .arguments = {&LaunchArgs::mixer, &LaunchArgs::state},
         .most_blocks = kMostKeepBlocks});
  }

  const Problem& problem_;
  Arch arch_;
  Goal goal_;
  Plan plan_;
};

std::vector<const char*> names_of_plans(const Problem& problem) {
  if (problem.one_token) return {"step", "generic"};
  std::vector<const char*> names;
  if (!problem.modal && problem.taps <= kMostWindowTaps) names.push_back("window");
  if (problem.shared && problem.taps <= kMostProductTaps) names.push_back("toeplitz");
  if (problem.few_segments) names.push_back("chained");
  names.insert(names.end(), {problem.modal ? "scan" : "direct", "generic"});
  return names;
}

}  // namespace

std::vector<Constant> row_constants(const Problem& problem, bool generic, bool ungated) {
  const auto type = [=](int exact) { return generic ? kAnyType : exact; };
  return {{"T", problem.dtype},
          {"kWidth", generic ? kMostWidth : int{problem.width}},
          {"kMasked", problem.masked || generic},
          {"kUngated", ungated},
          {"kFeaturizerType", type(problem.featurizer)},
          {"kBiasType", type(problem.bias)},
          {"kFilterType", type(problem.filter)},
          {"kSkipType", type(problem.skip)},
          {"kRecentType", type(problem.recent)},
          {"kInnerType", type(problem.inner)}};
}

std::vector<Plan> plans(const Problem& problem, Arch arch) {
  std::vector<Plan> candidates;
  for (const char* name : names_of_plans(problem))
    candidates.push_back(Builder(problem, name, arch, Goal::result).build());
  return candidates;
}

Plan plan_up_to(Goal goal, const Problem& problem, Arch arch, bool generic) {
  return Builder(problem, generic ? "generic" : names_of_plans(problem).front(), arch, goal).build();
}

// Taps and modes, each for a sequence and, on one rank, for a token.
std::vector<Problem> generic_variants(const Problem& problem) {
  Problem variant{};
  variant.taps = variant.chunks = variant.width = 1;
  variant.ranks = problem.ranks;
  variant.dtype = problem.dtype;
  variant.stateful = true;
  std::vector<Problem> all(problem.ranks == 1 ? 4 : 2, variant);
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].modal = all[i].segmented = i % 2 == 1;
    all[i].one_token = i >= 2;
  }
  return all;
}

}  // namespace shapejit::detail::mixer
