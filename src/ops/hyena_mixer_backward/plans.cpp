#include "ops/hyena_mixer_backward/operator.hpp"

namespace shapejit::detail::mixer_backward {
namespace {

using Constants = std::vector<Constant>;
using mixer::Goal;

constexpr int kAll = kThroughFilter | 1 << kOfSkip;

// A window of so few taps recomputes the filter's sums as it walks; with up to twice as many it beats the tensor cores.
constexpr int kMostOwnTaps = 9;
constexpr int kMostStages = 5;

enum class Method : std::uint8_t { window, toeplitz, direct, scan };

// See job.cuh.
struct WalkShape {
  int wanted;
  int in_time = 1, run = 8, span = kLaneChannels;
  bool own_sums = false;
  int back = 0, filter_bytes = 0;
};

class Builder {
 public:
  Builder(const Problem& problem, Method method, const std::string& name, Arch arch)
      : problem_(problem),
        forward_(problem.forward),
        method_(method),
        arch_(arch),
        work_(method == Method::toeplitz ? &LaunchArgs::products
              : method == Method::direct ? &LaunchArgs::direct
                                         : &LaunchArgs::lanes),
        plan_{.name = name, .generic = name == "generic"} {}

  Plan build() && {
    if (problem_.wanted == 0) return std::move(plan_);
    recompute();
    for (int parameter = 0; parameter < kParameters; ++parameter) {
      const auto index = static_cast<std::size_t>(parameter);
      if (wants(1 << parameter))
        add_scratch((backward() / &Backward::sums)[index] / &Sum::terms, (work_ / &Work::term_bytes)[index]);
    }
    if (wants(1 << kOfZ)) add_scratch(backward() / &Backward::heads, work_ / &Work::head_bytes);
    if (grouped() && !forward_.modal && wants(kThroughFilter)) {
      add_scratch(backward() / &Backward::later, &LaunchArgs::later_bytes);
      pass_back(Carried::values, &LaunchArgs::sent_inner_bytes);
    }
    switch (method_) {
      case Method::window: window(); break;
      case Method::toeplitz: toeplitz(); break;
      case Method::direct: direct(); break;
      case Method::scan: scan();
    }
    if (wants(1 << kOfZ)) {
      if (grouped()) pass_back(Carried::rows, &LaunchArgs::sent_head_bytes);
      add(spec("seams", {}), in_field(work_ / &Work::seam_blocks), kFlatThreads);
    }
    if (wants(kAll & ~(1 << kOfZ)))
      add(built_in_spec("hyena_mixer_backward/sum", {}), in_field(work_ / &Work::sum_blocks), 32 * kSumWarps);
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool wants(int any) const { return (problem_.wanted & any) != 0; }
  [[nodiscard]] bool grouped() const { return forward_.ranks > 1; }
  [[nodiscard]] int compiled_for() const { return plan_.generic ? kAll : problem_.wanted; }
  [[nodiscard]] FieldOf<Backward> backward() const { return work_ / &Work::backward; }
  static FieldOf<Mixer> mixer() { return field(&LaunchArgs::forward) / &mixer::LaunchArgs::mixer; }

  [[nodiscard]] bool has_own_sums() const {
    return method_ == Method::window && forward_.taps <= kMostOwnTaps && wants(kThroughFeatures);
  }

  void add_scratch(PointerField pointer, CountField bytes) { plan_.scratch.push_back({pointer, in_field(bytes)}); }

  // Every kernel takes the Mixer and the Backward first.
  KernelStep& add(KernelSpec kernel, SizeExpr blocks, unsigned threads) {
    return std::get<KernelStep>(plan_.steps.emplace_back(KernelStep{.spec = std::move(kernel),
                                                                    .blocks = std::move(blocks),
                                                                    .threads = threads,
                                                                    .arguments = {mixer(), backward()},
                                                                    .dependent = true}));
  }

  [[nodiscard]] KernelSpec spec(const std::string& file, Constants constants) const {
    std::ranges::move(mixer::row_constants(forward_, plan_.generic), std::back_inserter(constants));
    return built_in_spec("hyena_mixer_backward/" + file, std::move(constants));
  }

  // What crosses ranks is the same whichever plan it is. The state before each chunk lasts to the end.
  void recompute() {
    const Goal goal = !wants(kThroughFeatures) ? Goal::rows : has_own_sums() ? Goal::inner : Goal::sums;
    plan_.append(mixer::plan_up_to(goal, forward_, arch_, plan_.generic), &LaunchArgs::forward);
    for (Scratch& scratch : plan_.scratch) scratch.used_in = {};
    if (goal == Goal::sums) add_scratch(mixer() / &Mixer::out / &Strided::data, &LaunchArgs::sums_bytes);
  }

  // With as many stages as leave room for another block.
  KernelStep& walk(const std::string& file, const WalkShape& shape, Constants constants) {
    const auto strip = [&](int rows, std::int64_t each) {
      return bytes_of_rows(rows, static_cast<int>(each * shape.span), shape.in_time > 1 ? kProductSkew : 0);
    };
    const bool exact = !plan_.generic, fetches_sums = (shape.wanted & kThroughFeatures) != 0 && !shape.own_sums;
    const int rows = kStageSteps + shape.back + (exact ? forward_.width : kMostWidth) - 1;
    const int stage = strip(rows, 3 * size_of(forward_.dtype)) + strip(kStageSteps, size_of(forward_.dtype)) +
                      (fetches_sums ? strip(kStageSteps, size_of(DType::f32)) : 0);
    const int room = (arch_.shared_bytes() - 1024) / (kResidentBlocks * kWarps) - shape.filter_bytes;
    const int stages = std::clamp(room / stage, 2, kMostStages), bytes = stages * stage + shape.filter_bytes;
    constants.insert(constants.end(), {{"kWanted", shape.wanted},
                                       {"kInTime", shape.in_time},
                                       {"kRun", shape.run},
                                       {"kSpan", shape.span},
                                       {"kOwnSums", shape.own_sums},
                                       {"kBack", shape.back},
                                       {"kStages", stages},
                                       {"kWarpBytes", bytes},
                                       {"kAligned", exact && forward_.aligned},
                                       {"kAlignedGradOut", exact && problem_.aligned_grad_out},
                                       {"kAlignedGradZ", exact && problem_.aligned_grad_z}});
    KernelStep& step = add(spec(file, std::move(constants)), in_field(work_ / &Work::blocks), 32 * kWarps);
    step.shared_bytes = kWarps * static_cast<std::size_t>(bytes);
    step.arguments.emplace_back(backward() / &Backward::split / &Split::segments);
    return step;
  }

  void window() {
    const bool own = has_own_sums();
    walk("window", {.wanted = compiled_for(), .own_sums = own, .back = own ? forward_.taps - 1 : 0},
         {{"kTaps", int{forward_.taps}}});
  }

  // Groups that start anywhere take another chunk of channels.
  void toeplitz() {
    const int shifts = (forward_.taps + 14) / 16 + 1;
    walk("toeplitz",
         {.wanted = compiled_for(),
          .in_time = 4,
          .run = 4,
          .span = kProductChannels + (forward_.paired ? 0 : 8),
          .filter_bytes = toeplitz_bytes(shifts)},
         {{"kShifts", shifts}});
  }

  void direct() {
    if (wants(kThroughFilter)) {
      add_scratch(backward() / &Backward::dy, &LaunchArgs::signal_bytes);
      walk("direct", {.wanted = 0}, {{"kSignals", true}});
    }
    if (wants(1 << kOfFilter)) correlate(true, &LaunchArgs::of_taps, &Backward::u);
    if (wants(kThroughFeatures)) correlate(false, &LaunchArgs::of_u, &Backward::du);
    if (wants(kAll & ~(1 << kOfFilter))) walk("direct", {.wanted = compiled_for()}, {{"kSignals", false}});
  }

  void correlate(bool of_taps, FieldOf<Correlation> sizes, float* Backward::* signal) {
    add_scratch(backward() / signal, &LaunchArgs::signal_bytes);
    add(spec("correlate", {{"kOfTaps", of_taps}}), in_field(sizes / &Correlation::blocks), 32 * kWarps)
        .arguments.emplace_back(sizes / &Correlation::tiles);
  }

  void scan() {
    const auto pass = [&](bool sums) -> KernelStep& {
      return walk("scan", {.wanted = sums ? 0 : compiled_for(), .run = 4},
                  {{"kModes", plan_.generic ? kMostModes : int{forward_.taps}},
                   {"kSums", sums},
                   {"kMoments", plan_.generic || wants(1 << kOfFilter)}});
    };
    add_scratch(backward() / &Backward::carries, &LaunchArgs::carry_bytes);
    KernelStep& summing = pass(true);
    summing.blocks = in_field(&LaunchArgs::summing_blocks);
    summing.arguments.back() = &LaunchArgs::summed_segments;
    if (grouped()) pass_back(Carried::modes, &LaunchArgs::sent_inner_bytes);
    add(built_in_spec("hyena_mixer_backward/carry", {}), in_field(&LaunchArgs::carried_cells, kFlatThreads),
        kFlatThreads);
    pass(false);
  }

  void pass_back(Carried what, CountField bytes) {
    const int ranks = forward_.ranks;
    for (int chunk = 0; chunk < forward_.chunks; ++chunk) {
      KernelStep& step = add(spec("pass_back", {{"kRanks", ranks}, {"kCarried", static_cast<int>(what)}}),
                             SizeExpr{.factor = ranks}.times(bytes, abi::kPartBytes), kMessageThreads);
      step.literals = {chunk};
      step.payload = in_field(bytes);
      step.piece_unit = 2 * sizeof(float);
      step.most_blocks = std::int64_t{ranks} * abi::kMaxParts;
      step.traffic = [=](const void* args, int from, int to, std::int64_t begin, std::int64_t end) {
        const Mixer& sizes = static_cast<const LaunchArgs*>(args)->forward.mixer;
        return is_wanted_back(sizes, what, place_of(from, chunk, ranks), to, ranks) ? end - begin : 0;
      };
    }
  }

  const Problem& problem_;
  const mixer::Problem& forward_;
  Method method_;
  Arch arch_;
  FieldOf<Work> work_;
  Plan plan_;
};

}  // namespace

// The gradient of the skip alone needs nothing of the filter.
std::vector<Plan> plans(const Problem& problem, Arch arch) {
  const mixer::Problem& forward = problem.forward;
  const bool filters = (problem.wanted & kThroughFilter) != 0, scans = filters && forward.modal;
  const bool has_taps = filters && !forward.modal;
  std::vector<Plan> candidates;
  const auto offer = [&](Method method, const char* name) {
    candidates.push_back(Builder(problem, method, name, arch).build());
  };
  if (has_taps && forward.taps <= mixer::kMostWindowTaps) offer(Method::window, "window");
  if (has_taps && forward.shared && forward.taps <= mixer::kMostProductTaps) {
    offer(Method::toeplitz, "toeplitz");
    if (forward.taps > 2 * kMostOwnTaps) std::ranges::reverse(candidates);
  }
  const Method always = scans ? Method::scan : Method::direct;
  offer(always, scans ? "scan" : "direct");
  offer(always, "generic");
  return candidates;
}

std::vector<Problem> generic_variants(const Problem& problem) {
  std::vector<Problem> all;
  for (mixer::Problem forward : mixer::generic_variants(problem.forward)) {
    forward.stateful = false;
    all.push_back({.forward = forward, .wanted = kAll, .aligned_grad_out = false, .aligned_grad_z = false});
  }
  return all;
}

}  // namespace shapejit::detail::mixer_backward
