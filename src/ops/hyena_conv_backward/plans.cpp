// Which steps a problem takes, and by which kernels.
#include <algorithm>

#include "core/text.hpp"
#include "ops/hyena_conv_backward/operator.hpp"

namespace shapejit::detail::hyena_backward {
namespace {

constexpr int kFastestBlockBits = 13;
constexpr int kMostOutermostBits = 6;
constexpr int kMostPairedBits = 5;  // of a level whose threads have registers for two columns
constexpr int kInnerBits = 4;
constexpr int kThreadsPerMultiprocessor = 512;
constexpr int kShortestSpan = 128;

KernelSpec spec_of(const char* file, std::vector<Constant> constants) {
  return built_in_spec(text("hyena_conv_backward/{}", file), std::move(constants));
}

// The convolutions, between the steps that bring their inputs and take their results.
class Builder {
 public:
  Builder(const Problem& problem, Arch arch, const std::string& name)
      : problem_(problem), arch_(arch), plan_{.name = name, .generic = name == "generic"} {
    if (problem.multiplies_before) multiply(&LaunchArgs::before);
    if (problem.packs) total(&LaunchArgs::packing);
    trade(0, kTradesBefore);
  }

  Plan window() && {
    if (problem_.ranks > 1) halos();
    const int taps = 1 << (plan_.generic ? most_tap_bits(problem_.dtype) : problem_.bits);
    const int terms = !full_precision() && (plan_.generic || problem_.filter_dtype != problem_.dtype) ? 2 : 1;
    const auto shared_bytes = [&](int span) {
      const auto bytes = static_cast<abi::u32>(size_of(problem_.dtype));
      const std::size_t tables = std::size_t{2} * kWindowChannels * terms * (taps + kTapMargin);
      return 4 * panel_bytes(kWindowChannels, static_cast<abi::u32>(span + taps + kWindowMargin), bytes) +
             tables * bytes;
    };
    int span = kLongestSpan;
    while (span > kShortestSpan && blocks_that_fit(shared_bytes(span)) < 2) span /= 2;
    add({.spec = spec_of("window", {{"T", problem_.dtype},
                                    {"kTaps", taps},
                                    {"kSpan", span},
                                    {"kTerms", terms},
                                    {"kAligned", problem_.pairs && !plan_.generic}}),
         .blocks = in_field(field(&LaunchArgs::window) / &Window::jobs),
         .threads = kPanelThreads,
         .shared_bytes = shared_bytes(span),
         .arguments = {&LaunchArgs::window, kParameters, &LaunchArgs::halos}});
    return finish();
  }

  Plan transforms(int block_bits) && {
    if (block_bits == problem_.bits) {
      in_blocks("fused", block_bits, of_samples(), in_field(&LaunchArgs::job_count), &LaunchArgs::signals);
    } else {
      levels(block_bits);
    }
    return finish();
  }

 private:
  static constexpr auto kParameters = &LaunchArgs::parameters;
  static constexpr auto kJobs = &LaunchArgs::jobs;
  static constexpr auto kSpectra = &LaunchArgs::spectra;

  struct Level {
    int depth, bits;
  };

  [[nodiscard]] bool full_precision() const { return problem_.dtype == DType::f32; }

  // Rounding between levels is in proportion to the signal, and only bf16 hides that if a filter removes a large mean.
  [[nodiscard]] bool compact() const { return problem_.dtype == DType::bf16; }

  // Every block also takes 1 KiB of a multiprocessor's shared memory for itself.
  [[nodiscard]] int blocks_that_fit(std::size_t shared_bytes) const {
    return (arch_.shared_bytes() + 1024) / static_cast<int>(shared_bytes + 1024);
  }

  [[nodiscard]] std::vector<Constant> of_samples() const {
    return {{"T", problem_.dtype},
            {"H", problem_.filter_dtype},
            {"kGates", problem_.ranks == 1},
            {"kAligned", problem_.pairs && !plan_.generic},
            {"kTapsAligned", problem_.tap_pairs && !plan_.generic}};
  }

  void add(KernelStep step) { plan_.steps.emplace_back(dependent_and_capped(std::move(step))); }

  Plan finish() {
    if (problem_.totals) total(&LaunchArgs::totals);
    trade(kTradesBefore, kTrades);
    if (problem_.multiplies_after) multiply(&LaunchArgs::after);
    if (problem_.totals_shares) total(&LaunchArgs::shares);
    return std::move(plan_);
  }

  void multiply(FieldOf<Products> products) {
    add({.spec = spec_of("multiply", {{"T", problem_.dtype}}),
         .blocks = in_field(products / &Products::jobs),
         .threads = kPanelThreads,
         .arguments = {products}});
  }

  void total(FieldOf<Sums> sums) {
    add({.spec = spec_of("total", {}),
         .blocks = in_field(sums / &Sums::jobs),
         .threads = kSumThreads,
         .arguments = {sums}});
  }

  // A block for each part of each peer's message.
  [[nodiscard]] KernelStep exchange(const char* file, std::vector<Constant> constants, CountField bytes,
                                    std::vector<Field> arguments) const {
    constants.push_back({"kRanks", int{problem_.ranks}});
    return {.spec = spec_of(file, std::move(constants)),
            .blocks = SizeExpr{.factor = problem_.ranks}.times(bytes, abi::kPartBytes),
            .threads = abi::hyena::kMessageThreads,
            .arguments = std::move(arguments),
            .payload = in_field(bytes),
            .piece_unit = 16};
  }

  void trade(std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      const FieldOf<Trade> route = field(&LaunchArgs::trades)[i];
      if (!problem_.trades[i]) continue;
      KernelStep step = exchange("trade", {}, route / &Trade::bytes, {route});
      step.threads = 32 * abi::hyena::kTradeWarps;
      step.pipelined = true;
      add(std::move(step));
    }
  }

  void halos() {
    KernelStep step = exchange("halos", {{"T", problem_.dtype}}, &LaunchArgs::halo_bytes,
                               {&LaunchArgs::halos, &LaunchArgs::window, kParameters});
    step.traffic = [ranks = int{problem_.ranks}](const void* args, int from, int to, std::int64_t begin,
                                                 std::int64_t end) {
      return are_neighbours(from, to, static_cast<const LaunchArgs*>(args)->window.extent.chunks, ranks) ? end - begin
                                                                                                         : 0;
    };
    add(std::move(step));
  }

  // Each block parks two spectra.
  void in_blocks(const char* file, int bits, std::vector<Constant> constants, SizeExpr items, Field data) {
    constants.insert(constants.begin(), {{"kBits", bits}, {"kFullPrecision", full_precision()}});
    const int threads = (1 << bits) / abi::hyena::kThreadPoints;
    const std::size_t shared_bytes = hyena::block_shared_bytes(bits);
    const int resident = std::min(kThreadsPerMultiprocessor / threads, blocks_that_fit(shared_bytes));
    plan_.scratch.push_back(
        {&LaunchArgs::parked, SizeExpr{.factor = 4 * sizeof(float)}.times(&LaunchArgs::parked_points)});
    add({.spec = spec_of(file, std::move(constants)),
         .blocks = std::move(items),
         .threads = static_cast<unsigned>(threads),
         .shared_bytes = shared_bytes,
         .arguments = {data, kParameters, kJobs, &LaunchArgs::parked},
         .blocks_per_multiprocessor = resident});
    std::get<KernelStep>(plan_.steps.back()).most_blocks = resident * kMostMultiprocessors;
  }

  void level(const Level& level, bool back) {
    const int width = level.bits <= kMostPairedBits ? 2 : 1;
    const bool is_outermost = level.depth == 0;
    std::vector<Constant> constants = is_outermost ? of_samples() : std::vector<Constant>();
    constants.insert(constants.begin(),
                     {{"kBack", back}, {"kBits", level.bits}, {"kWidth", width}, {"kCompact", compact()}});
    if (is_outermost) {
      constants.push_back({"kFullPrecision", full_precision()});
      constants.push_back({"kPartBits", plan_.generic ? abi::kDynamic : abi::i64{problem_.bits - level.bits}});
    }
    const int batch = std::max(32 * width << level.bits, kBiasPoints);
    KernelStep step{.spec = spec_of(is_outermost ? "outermost" : "inner", std::move(constants)),
                    .blocks = in_field(&LaunchArgs::round_points, std::int64_t{batch} * (kLevelThreads / 32)),
                    .threads = kLevelThreads,
                    .arguments = {kSpectra, kParameters, kJobs}};
    if (is_outermost) {
      step.arguments.emplace_back(&LaunchArgs::signals);
    } else {
      step.literals = {level.depth};
    }
    add(std::move(step));
  }

  // A generic plan builds every size from levels of one bit, and inner ones of kInnerBits.
  void levels(int block_bits) {
    std::vector<Level> all;
    for (int depth = 0; depth < problem_.bits - block_bits; depth += all.back().bits) {
      const int left = problem_.bits - block_bits - depth;
      const int most = depth == 0 ? kMostOutermostBits : kInnerBits;
      all.push_back({depth, plan_.generic && (depth == 0 || left < most) ? 1 : std::min(left, most)});
    }
    const SizeExpr each{.factor = static_cast<std::int64_t>(point_bytes(compact()))};
    plan_.scratch.push_back({kSpectra, each.times(&LaunchArgs::round_points)});
    const std::size_t begin = plan_.steps.size();
    for (const Level& there : all) level(there, false);
    in_blocks("middle", block_bits, {{"kCompact", compact()}}, in_field(&LaunchArgs::round_job_points, 1 << block_bits),
              kSpectra);
    for (auto back = all.rbegin(); back != all.rend(); ++back) level(*back, true);
    plan_.repeats.push_back({.steps = {.begin = begin, .end = plan_.steps.size()},
                             .rounds = in_field(&LaunchArgs::rounds),
                             .round = field(kJobs) / &Jobs::round});
  }

  const Problem& problem_;
  Arch arch_;
  Plan plan_;
};

std::vector<Plan> window_plans(const Problem& problem, Arch arch) {
  return {Builder(problem, arch, problem.dtype == DType::f32 ? "direct" : "toeplitz").window(),
          Builder(problem, arch, "generic").window()};
}

std::vector<Plan> transform_plans(const Problem& problem, Arch arch) {
  int most = kMostBlockBits;
  while (std::cmp_greater(hyena::block_shared_bytes(most), arch.shared_bytes())) --most;
  const int block_bits = std::min(std::max(problem.bits - kMostOutermostBits, kFastestBlockBits), most);
  std::vector<Plan> all;
  if (problem.bits <= most) all.push_back(Builder(problem, arch, "fused").transforms(problem.bits));
  if (problem.bits > block_bits) all.push_back(Builder(problem, arch, "levels").transforms(block_bits));
  all.push_back(Builder(problem, arch, "generic").transforms(kLeastBlockBits));
  return all;
}

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch arch) {
  return problem.windowed ? window_plans(problem, arch) : transform_plans(problem, arch);
}

// A window, a transform within one block, and one with every kind of level.
std::vector<Problem> generic_variants(const Problem& problem) {
  Problem variant{};
  variant.ranks = problem.ranks;
  variant.dtype = problem.dtype;
  variant.filter_dtype = problem.filter_dtype;
  variant.multiplies_before = variant.totals = true;
  variant.trades[0] = problem.ranks > 1;
  std::vector<Problem> all(3, variant);
  all[0].windowed = true;
  all[1].bits = kLeastBlockBits;
  all[2].bits = kLeastBlockBits + 1 + kInnerBits + 1;
  return all;
}

}  // namespace shapejit::detail::hyena_backward
