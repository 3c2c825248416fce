#include <algorithm>

#include "ops/hyena_conv/plans.hpp"

namespace shapejit::detail::hyena {
namespace {

// Of the tiles that one rank sends to another.
Corner corner_of(const Extent& extent, abi::u32 ranks, abi::u32 tile) {
  if (tile == 0) return {};
  const abi::u32 across = ((extent.channels + ranks - 1) / ranks + kTileChannels - 1) / kTileChannels;
  const abi::u32 along = (extent.chunk_length + kTileSamples - 1) / kTileSamples;
  return {.row = tile / across / along,
          .start = tile / across % along * kTileSamples,
          .channel = tile % across * kTileChannels};
}

constexpr int kThreadsPerMultiprocessor = 512;
constexpr int kMostPairedBits = 5;  // of a level whose threads have registers for two columns

// Alone, a rank reads the activations and leaves finished rows in workspace. In a group it convolves in place what
// `scatter` has laid out there.
class TransformBuilder {
 public:
  TransformBuilder(const Problem& problem, const std::string& name, int block_bits)
      : problem_(problem), block_bits_(block_bits), plan_{.name = name, .generic = name == "generic"} {}

  Plan build() && {
    plan_.scratch.push_back({field(&LaunchArgs::whole) / &Rows::data, in_field(&LaunchArgs::whole_bytes)});
    if (!alone())
      trade("hyena_conv/scatter", {}, {kWhole, &LaunchArgs::x2, &LaunchArgs::v, kExtent}, Towards::owner, 0);
    if (problem_.bits == block_bits_) {
      fused();
    } else {
      levels();
    }
    const Constant out_aligned{"kOutAligned", problem_.out_quads && !plan_.generic};
    if (alone()) {
      transpose(out_aligned);
    } else {
      trade("hyena_conv/collect", {out_aligned}, {&LaunchArgs::out, kWhole, &LaunchArgs::x1, kExtent}, Towards::holder,
            stage_bytes(problem_.dtype, kTradeWarps));
    }
    return std::move(plan_);
  }

 private:
  static constexpr auto kWhole = &LaunchArgs::whole;
  static constexpr auto kExtent = &LaunchArgs::extent;
  static constexpr auto kSpectra = &LaunchArgs::spectra;
  static constexpr auto kSequences = &LaunchArgs::sequences;
  static constexpr auto kFilters = &LaunchArgs::filters;

  // Tiles go to the rank that convolves their channels, and back to the one that holds their samples.
  enum class Towards : std::uint8_t { owner, holder };

  struct Level {
    std::int64_t depth, bits;
  };

  [[nodiscard]] bool alone() const { return problem_.ranks == 1; }
  [[nodiscard]] bool compact() const {
    return problem_.dtype != DType::f32 && !plan_.generic && problem_.bits - block_bits_ <= kMostFirstBits;
  }
  [[nodiscard]] Field signal() const { return alone() ? &LaunchArgs::x2 : kWhole; }

  void trade(const char* file, std::vector<Constant> constants, std::vector<Field> arguments, Towards towards,
             std::size_t shared_bytes) {
    constants.insert(
        constants.end(),
        {{"T", problem_.dtype}, {"kRanks", int{problem_.ranks}}, {"kAligned", problem_.quads && !plan_.generic}});
    constexpr auto kTiles = &LaunchArgs::traded_tiles;
    const std::int64_t tile_bytes = kTileElements * size_of(problem_.dtype);
    const auto traffic = [towards, tile_bytes, ranks = problem_.ranks](const void* args, int from, int to,
                                                                       std::int64_t begin, std::int64_t end) {
      const Extent& extent = static_cast<const LaunchArgs*>(args)->extent;
      const auto before = [&](std::int64_t byte) {
        return samples_before(extent, ranks, static_cast<abi::u32>(towards == Towards::owner ? to : from),
                              corner_of(extent, ranks, static_cast<abi::u32>(byte / tile_bytes)));
      };
      return static_cast<std::int64_t>(before(end) - before(begin)) * (tile_bytes / kTileElements);
    };
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec(file, std::move(constants)),
                              .blocks = SizeExpr{.factor = problem_.ranks}.times(kTiles, abi::kPartBytes / tile_bytes),
                              .threads = 32 * kTradeWarps,
                              .shared_bytes = shared_bytes,
                              .arguments = std::move(arguments),
                              .payload = SizeExpr{.factor = tile_bytes}.times(kTiles),
                              .piece_unit = tile_bytes,
                              .traffic = traffic}));
  }

  void transpose(const Constant& out_aligned) {
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec("hyena_conv/transpose", {{"T", problem_.dtype}, out_aligned}),
                              .blocks = in_field(&LaunchArgs::tiles, kTileWarps),
                              .threads = 32 * kTileWarps,
                              .shared_bytes = stage_bytes(problem_.dtype, kTileWarps),
                              .arguments = {&LaunchArgs::out, kWhole, kExtent}}));
  }

  void in_blocks(const char* file, std::vector<Constant> constants, SizeExpr jobs, std::vector<Field> arguments) {
    constants.insert(constants.begin(), {"kBits", block_bits_});
    constants.push_back({"kFullPrecision", problem_.dtype == DType::f32});
    const int threads = (1 << block_bits_) / kThreadPoints;
    // Every block also takes 1 KiB of a multiprocessor's 228 for itself.
    const int resident = std::min(kThreadsPerMultiprocessor / threads,
                                  228 / static_cast<int>(block_shared_bytes(block_bits_) / 1024 + 1));
    plan_.steps.emplace_back(dependent_and_capped({.spec = built_in_spec(file, std::move(constants)),
                                                   .blocks = std::move(jobs),
                                                   .threads = static_cast<unsigned>(threads),
                                                   .shared_bytes = block_shared_bytes(block_bits_),
                                                   .arguments = std::move(arguments),
                                                   .blocks_per_multiprocessor = resident}));
  }

  void fused() {
    in_blocks("hyena_conv/fused",
              {{"T", problem_.dtype},
               {"H", problem_.filter_dtype},
               {"kGates", alone()},
               {"kAligned", problem_.pairs && !plan_.generic},
               {"kFilterAligned", problem_.tap_pairs && !plan_.generic}},
              in_field(&LaunchArgs::sequence_count),
              {kWhole, &LaunchArgs::x1, signal(), &LaunchArgs::v, kSequences, kFilters});
  }

  // The first level is worth a kernel of its own. All others share one, which takes the number at launch.
  void in_columns(const char* file, std::vector<Constant> constants, Level level, CountField spectra,
                  std::vector<Field> arguments) {
    const bool exact = level.depth == 0 && !plan_.generic;
    const int columns = exact && problem_.tap_pairs && level.bits <= kMostPairedBits ? 2 : 1;
    constants.insert(constants.begin(), {{"kBits", exact ? abi::i64{level.bits} : abi::kDynamic},
                                         {"kWidthBits", exact ? abi::i64{problem_.bits - level.bits} : abi::kDynamic},
                                         {"kColumns", columns},
                                         {"kCompact", compact()}});
    const SizeExpr each{.factor = (std::int64_t{1} << (problem_.bits - level.bits)) / kColumnThreads / columns};
    plan_.steps.emplace_back(dependent_and_capped({.spec = built_in_spec(file, std::move(constants)),
                                                   .blocks = each.times(spectra),
                                                   .threads = kColumnThreads,
                                                   .arguments = std::move(arguments),
                                                   .literals = {level.bits, level.depth}}));
  }

  [[nodiscard]] std::vector<Level> outer_levels() const {
    std::vector<Level> levels;
    for (std::int64_t depth = 0, all = problem_.bits - block_bits_; depth < all; depth += levels.back().bits)
      levels.push_back(
          {depth, std::min<std::int64_t>(all - depth, depth == 0 && !plan_.generic ? kMostFirstBits : kMostLevelBits)});
    return levels;
  }

  void levels() {
    constexpr auto kThere = &LaunchArgs::round_spectra;
    constexpr auto kBack = &LaunchArgs::round_sequences;
    const SizeExpr each{.factor = static_cast<std::int64_t>(spectrum_bytes(problem_.bits, compact()))};
    plan_.scratch.push_back({field(&LaunchArgs::spectra) / &Spectra::data, each.times(kThere)});
    const std::vector<Level> outer = outer_levels();
    const std::vector<Field> in_place{kSpectra, kSequences, kFilters};
    const Constant contiguous{"kContiguous", problem_.contiguous && !plan_.generic};
    const std::size_t begin = plan_.steps.size();

    in_columns("hyena_conv/spread",
               {{"T", problem_.dtype},
                {"H", problem_.filter_dtype},
                {"kGates", alone()},
                contiguous,
                {"kContiguousTaps", problem_.contiguous_taps && !plan_.generic}},
               outer[0], kThere, {kSpectra, signal(), &LaunchArgs::v, kSequences, kFilters});
    for (std::size_t i = 1; i < outer.size(); ++i)
      in_columns("hyena_conv/level", {{"kBack", false}}, outer[i], kThere, in_place);
    in_blocks("hyena_conv/middle", {{"kCompact", compact()}},
              SizeExpr{.factor = 1 << (problem_.bits - block_bits_)}.times(kBack), in_place);
    for (std::size_t i = outer.size() - 1; i > 0; --i)
      in_columns("hyena_conv/level", {{"kBack", true}}, outer[i], kBack, in_place);
    in_columns("hyena_conv/fold", {{"T", problem_.dtype}, {"kGates", alone()}, contiguous}, outer[0], kBack,
               {kWhole, kSpectra, &LaunchArgs::x1, kSequences, kFilters});
    plan_.repeats.push_back({.steps = {.begin = begin, .end = plan_.steps.size()},
                             .rounds = in_field(&LaunchArgs::rounds),
                             .round = field(kSequences) / &Sequences::round});
  }

  const Problem& problem_;
  int block_bits_;
  Plan plan_;
};

}  // namespace

Plan transform_plan(const Problem& problem, const std::string& name, int block_bits) {
  return TransformBuilder(problem, name, block_bits).build();
}

}  // namespace shapejit::detail::hyena
