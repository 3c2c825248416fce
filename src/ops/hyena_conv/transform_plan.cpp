#include <algorithm>

#include "ops/hyena_conv/whole_sequences.hpp"

namespace shapejit::detail::hyena {
namespace {

constexpr int kThreadsPerMultiprocessor = 512;
constexpr int kMostPairedBits = 5;  // of a level whose threads have registers for two columns

// Adds one pass of 2^bits points to a plan.
class PassBuilder {
 public:
  PassBuilder(const Problem& problem, const SequenceInputs& inputs, FieldOf<Pass> pass, int bits, int block_bits,
              bool wraps, Arch arch, Plan& plan)
      : problem_(problem),
        inputs_(inputs),
        pass_(pass),
        bits_(bits),
        block_bits_(block_bits),
        wraps_(wraps),
        arch_(arch),
        plan_(plan) {}

  void build() { bits_ == block_bits_ ? fused() : levels(); }

 private:
  static constexpr auto kWhole = &LaunchArgs::whole;
  static constexpr auto kFilters = &LaunchArgs::filters;

  struct Level {
    std::int64_t depth, bits;
  };

  [[nodiscard]] Constant type() const { return {"T", whole_type(problem_)}; }
  [[nodiscard]] Constant wraps() const { return {"kWraps", wraps_}; }
  [[nodiscard]] Constant precise() const { return {"kPrecise", problem_.dtype == DType::f32}; }

  // So that there are few kernels, pairs are left out where they gain little: in wrapping, and for a block's taps.
  [[nodiscard]] Constant access(const char* name, Access most, bool in_pairs) const {
    return access_constant(name, most == kTimePacks && (wraps_ || !in_pairs) ? kForwards : most, plan_);
  }

  void in_blocks(const char* file, std::vector<Constant> constants, SizeExpr jobs, std::vector<Field> arguments) {
    constants.insert(constants.begin(), {"kBits", block_bits_});
    constants.push_back({"kFullPrecision", true});
    constants.push_back(precise());
    const int whole_warps = std::max(block_bits_, kLeastBlockBits);  // a smaller transform shares its block
    const int threads = (1 << whole_warps) / kThreadPoints;
    // Every block also takes 1 KiB of a multiprocessor's shared memory for itself.
    const int resident =
        std::min(kThreadsPerMultiprocessor / threads,
                 (arch_.shared_bytes() / 1024 + 1) / static_cast<int>(block_shared_bytes(whole_warps) / 1024 + 1));
    plan_.steps.emplace_back(dependent_and_capped({.spec = built_in_spec(file, std::move(constants)),
                                                   .blocks = std::move(jobs),
                                                   .threads = static_cast<unsigned>(threads),
                                                   .shared_bytes = block_shared_bytes(whole_warps),
                                                   .arguments = std::move(arguments),
                                                   .blocks_per_multiprocessor = resident}));
  }

  void fused() {
    in_blocks("hyena_conv/fused",
              {type(),
               {"H", problem_.filter_dtype},
               {"kFactor", inputs_.has_factor},
               {"kGate", inputs_.has_gate},
               wraps(),
               access("kAccess", problem_.samples, true),
               access("kTapAccess", problem_.taps, false)},
              in_field(&LaunchArgs::sequence_count, block_bits_ < kLeastBlockBits ? 2 : 1),
              {kWhole, inputs_.gate, inputs_.signal, inputs_.factor, pass_ / &Pass::sequences, kFilters});
  }

  // The first level is worth a kernel of its own. All others share one, which takes the number at launch.
  [[nodiscard]] bool is_exact(Level level) const { return level.depth == 0 && !plan_.generic; }

  [[nodiscard]] int columns_of(Level level) const {
    const bool pairs = problem_.samples == kTimePacks && problem_.taps == kTimePacks && !wraps_;
    return is_exact(level) && pairs && level.bits <= kMostPairedBits ? 2 : 1;
  }

  void in_columns(const char* file, std::vector<Constant> constants, Level level, CountField spectra,
                  std::vector<Field> arguments) {
    constants.insert(constants.begin(), {{"kBits", is_exact(level) ? abi::i64{level.bits} : abi::kDynamic},
                                         {"kWidthBits", is_exact(level) ? abi::i64{bits_ - level.bits} : abi::kDynamic},
                                         {"kColumns", columns_of(level)}});
    const SizeExpr each{.factor = (std::int64_t{1} << (bits_ - level.bits)) / kColumnThreads / columns_of(level)};
    plan_.steps.emplace_back(dependent_and_capped({.spec = built_in_spec(file, std::move(constants)),
                                                   .blocks = each.times(spectra),
                                                   .threads = kColumnThreads,
                                                   .arguments = std::move(arguments),
                                                   .literals = {level.bits, level.depth}}));
  }

  [[nodiscard]] std::vector<Level> outer_levels() const {
    std::vector<Level> levels;
    for (std::int64_t depth = 0, all = bits_ - block_bits_; depth < all; depth += levels.back().bits)
      levels.push_back(
          {depth, std::min<std::int64_t>(all - depth, depth == 0 && !plan_.generic ? kMostFirstBits : kMostLevelBits)});
    return levels;
  }

  void levels() {
    const auto there = pass_ / &Pass::round_spectra, back = pass_ / &Pass::round_sequences;
    const auto spectra = pass_ / &Pass::spectra;
    const auto sequences = pass_ / &Pass::sequences;
    const std::vector<Level> outer = outer_levels();
    const std::vector<Field> in_place{spectra, sequences, kFilters};
    // A thread with one column gains nothing from pairs.
    const auto reach = [&](const char* name, Access most) { return access(name, most, columns_of(outer[0]) == 2); };
    const std::size_t begin = plan_.steps.size();

    in_columns("hyena_conv/spread",
               {type(),
                {"H", problem_.filter_dtype},
                {"kFactor", inputs_.has_factor},
                wraps(),
                reach("kAccess", problem_.samples),
                reach("kTapAccess", problem_.taps)},
               outer[0], there, {spectra, inputs_.signal, inputs_.factor, sequences, kFilters});
    for (std::size_t i = 1; i < outer.size(); ++i)
      in_columns("hyena_conv/level", {{"kBack", false}}, outer[i], there, in_place);
    in_blocks("hyena_conv/middle", {}, SizeExpr{.factor = 1 << (bits_ - block_bits_)}.times(back), in_place);
    for (std::size_t i = outer.size() - 1; i > 0; --i)
      in_columns("hyena_conv/level", {{"kBack", true}}, outer[i], back, in_place);
    in_columns("hyena_conv/fold",
               {type(), {"kGate", inputs_.has_gate}, wraps(), precise(), reach("kAccess", problem_.samples)}, outer[0],
               back, {kWhole, spectra, inputs_.gate, sequences, kFilters});

    const StepRange steps{.begin = begin, .end = plan_.steps.size()};
    const SizeExpr spectrum_bytes{.factor = std::int64_t{2 * sizeof(float)} << bits_};
    plan_.scratch.push_back({spectra / &Spectra::data, spectrum_bytes.times(there), steps});
    plan_.repeats.push_back(
        {.steps = steps, .rounds = in_field(pass_ / &Pass::rounds), .round = sequences / &Sequences::round});
  }

  const Problem& problem_;
  const SequenceInputs& inputs_;
  FieldOf<Pass> pass_;
  int bits_, block_bits_;  // all, and the innermost, which run within a block
  bool wraps_;
  Arch arch_;
  Plan& plan_;
};

}  // namespace

Plan transform_plan(const Problem& problem, const Method& method, Arch arch) {
  Plan plan{.name = method.name, .generic = method.name == "generic"};
  const SequenceInputs inputs = gather_sequences(problem, plan);
  PassBuilder(problem, inputs, method.wraps ? &LaunchArgs::wrapped : &LaunchArgs::plain,
              problem.bits - (method.wraps ? 1 : 0), method.block_bits, method.wraps, arch, plan)
      .build();
  // That wrote nothing to the head, which can therefore be convolved in place too.
  if (method.wraps && problem.head_bits != 0)
    PassBuilder(problem, inputs, &LaunchArgs::head, problem.head_bits, method.head_block_bits, false, arch, plan)
        .build();
  if (!trades(problem)) deliver_sequences(problem, plan);
  if (method.wraps && problem.head_segments.kib != 0)
    plan.steps.emplace_back(segments_step(problem, problem.head_segments, &LaunchArgs::head_segments));
  if (trades(problem)) deliver_sequences(problem, plan);
  return plan;
}

}  // namespace shapejit::detail::hyena
