#include <algorithm>

#include "core/numbers.hpp"
#include "core/text.hpp"
#include "ops/gather_linear/operator.hpp"

namespace shapejit::detail::linear {
namespace {

using abi::i64;

constexpr std::size_t kLibraryWorkspaceBytes = std::size_t{32} << 20;  // what NVIDIA advises from Hopper on
constexpr int kCopyThreads = 256, kGatherThreads = 512;
constexpr int kCopyUnitsPerThread = 4;

// A view among the LaunchArgs, with what the plan knows of it.
struct Operand {
  FieldOf<abi::View> field;
  std::array<i64, 3> size;
  int layout;

  // `amount` times the size along `axis`, divided and rounded up.
  [[nodiscard]] SizeExpr along(std::size_t axis, const SizeExpr& amount, std::int64_t per = 1) const {
    return amount.times(size.at(axis), (field / &abi::View::size)[axis], per);
  }
  [[nodiscard]] SizeExpr elements(std::int64_t factor) const {
    return along(0, along(1, along(2, {.factor = factor})));
  }
};

// Adds steps to a plan, while keeping track of where each operand now is.
class Builder {
 public:
  Builder(const Problem& problem, std::string name, bool generic)
      : problem_(problem), plan_{.name = std::move(name), .generic = generic} {
    const auto fixed = [generic](i64 size) { return generic ? abi::kDynamic : size; };
    // One generic kernel serves both chunked layouts.
    const auto layout = [generic](int exact) { return generic ? std::max(exact, abi::kAligned) : exact; };
    const i64 b = problem.batch > kLargestExactBatch ? abi::kDynamic : fixed(problem.batch);
    const i64 k = fixed(problem.k);
    shards_ = fixed(problem.r);
    x_ = {&LaunchArgs::x, {b, grouped() ? 1 : shards_, fixed(problem.h)}, layout(problem.x_layout)};
    weight_ = {&LaunchArgs::weight, {k, 1, fixed(problem.r * problem.h)}, layout(problem.weight_layout)};
    bias_ = {&LaunchArgs::bias, {1, 1, k}, abi::kStrided};
    out_ = {&LaunchArgs::out, {b, 1, k}, generic ? abi::kStrided : problem.out_layout};
  }

  Plan direct(const Tiling& tiling, bool fused) && {
    if (grouped() && !fused) gather();
    into_out(problem_.out_overlaps, [&](const Operand& out) { multiply(out, tiling, grouped() && fused); });
    return std::move(plan_);
  }

  // The packed rows of x are whole chunks, and act as one shard.
  Plan packed(const Tiling& tiling) && {
    x_ = {pack(x_, &LaunchArgs::packed_x).field, {x_.size[0], 1, weight_.size[2]}, abi::kAligned};
    shards_ = 1;
    return std::move(*this).direct(tiling, false);
  }

  Plan library() && {
    if (grouped()) {
      gather();
    } else if (!problem_.x_is_matrix) {
      x_ = pack(x_, &LaunchArgs::packed_x);
    }
    if (!problem_.weight_is_matrix) weight_ = pack(weight_, &LaunchArgs::packed_weight);
    if (problem_.bias && !problem_.bias_is_vector) bias_ = pack(bias_, &LaunchArgs::packed_bias);
    plan_.scratch.push_back({&LaunchArgs::library_workspace, {.factor = kLibraryWorkspaceBytes}});
    into_out(problem_.out_overlaps || !problem_.out_is_matrix, [&](const Operand& out) {
      plan_.steps.emplace_back(MatmulStep{.dtype = problem_.dtype,
                                          .out = out.field,
                                          .x = x_.field,
                                          .weight = weight_.field,
                                          .bias = problem_.bias ? std::optional(bias_.field) : std::nullopt,
                                          .workspace = &LaunchArgs::library_workspace,
                                          .workspace_bytes = kLibraryWorkspaceBytes,
                                          .size_unit = problem_.padded ? kPadElements : 1});
    });
    return std::move(plan_);
  }

  // There is nothing to compute, but the other ranks may need this one's x.
  Plan empty() && {
    if (grouped()) gather();
    return std::move(plan_);
  }

 private:
  [[nodiscard]] bool grouped() const { return problem_.ranks > 1; }
  [[nodiscard]] std::int64_t element_bytes() const { return size_of(problem_.dtype); }

  // An array in workspace. It is dense if the rows of `like` are whole chunks, and else may have gaps between rows.
  Operand scratch(FieldOf<abi::View> field, const Operand& like) {
    const Operand made{field, like.size, like.layout == abi::kStrided ? abi::kStrided : abi::kDense};
    // What the padding's rows of weights hold reaches only outputs that are dropped.
    const std::int64_t rows =
        problem_.padded && field.offset == offset_of(&LaunchArgs::packed_weight) ? kPadElements : 1;
    const SizeExpr row_bytes = SizeExpr{.factor = rows * element_bytes()}.times((field / &abi::View::stride)[0]);
    plan_.scratch.push_back({field / &abi::View::data, made.along(0, row_bytes, rows)});
    return made;
  }

  Operand pack(const Operand& from, FieldOf<abi::View> field) {
    const Operand to = scratch(field, from);
    copy(to, from, from.layout == abi::kStrided);
    return to;
  }

  template <class Write>
  void into_out(bool through_workspace, Write write) {
    if (!through_workspace) return write(out_);
    const Operand packed = scratch(&LaunchArgs::packed_out, out_);
    write(packed);
    copy(out_, packed);
  }

  // Enough blocks of copying threads for all of `array`.
  [[nodiscard]] SizeExpr copy_blocks(const Operand& array, std::int64_t units_per_thread) const {
    const std::int64_t per_block =
        kCopyThreads * units_per_thread * (array.layout == abi::kStrided ? 1 : 16 / element_bytes());
    if (plan_.generic) return array.along(0, array.along(1, array.along(2, {}, per_block)));
    const std::int64_t row = std::max<i64>(array.size[1] * array.size[2], 1);
    return array.along(0, {.factor = (row + per_block - 1) / per_block}, std::max<std::int64_t>(per_block / row, 1));
  }

  void copy(const Operand& to, const Operand& from, bool packs = false) {
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec("gather_linear/copy", {{"T", problem_.dtype},
                                                                           {"kSize0", from.size[0]},
                                                                           {"kSize1", from.size[1]},
                                                                           {"kSize2", from.size[2]},
                                                                           {"kToLayout", to.layout},
                                                                           {"kFromLayout", from.layout},
                                                                           {"kPacks", packs},
                                                                           {"kThreads", kCopyThreads},
                                                                           {"kUnitsPerThread", kCopyUnitsPerThread}}),
                              .blocks = copy_blocks(from, packs ? 16 / element_bytes() : kCopyUnitsPerThread),
                              .threads = kCopyThreads,
                              .arguments = {to.field, from.field}}));
  }

  void gather() {
    const Operand joined = scratch(&LaunchArgs::packed_x, {x_.field, {x_.size[0], shards_, x_.size[2]}, x_.layout});
    plan_.steps.emplace_back(dependent_and_capped(
        {.spec = built_in_spec("gather_linear/gather", {{"T", problem_.dtype},
                                                        {"kRanks", problem_.ranks},
                                                        {"kB", x_.size[0]},
                                                        {"kH", x_.size[2]},
                                                        {"kXLayout", x_.layout},
                                                        {"kThreads", kGatherThreads}}),
         .blocks = x_.along(0, x_.along(2, {.factor = problem_.ranks}, abi::kPartBytes / element_bytes())),
         .threads = kGatherThreads,
         .arguments = {joined.field, x_.field},
         .payload = x_.elements(element_bytes()),
         .pipelined = true}));
    x_ = joined;
  }

  void multiply(const Operand& out, const Tiling& tiling, bool exchanges) {
    SizeExpr blocks = out.along(0, out.along(2, {}, tiling.block_rows()), tiling.batch);
    // A block for each part, so that the sends do not queue.
    if (exchanges && blocks.terms.empty())
      blocks.factor =
          std::max(blocks.factor, ceil_div(x_.elements(problem_.ranks * element_bytes()).factor, abi::kPartBytes));
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec("gather_linear/linear", {{"T", problem_.dtype},
                                                                             {"kR", shards_},
                                                                             {"kB", out.size[0]},
                                                                             {"kH", x_.size[2]},
                                                                             {"kK", out.size[2]},
                                                                             {"kRanks", exchanges ? problem_.ranks : 1},
                                                                             {"kBias", problem_.bias},
                                                                             {"kXLayout", x_.layout},
                                                                             {"kWeightLayout", weight_.layout},
                                                                             {"kOutLayout", out.layout},
                                                                             {"kTensorCores", tiling.tensor_cores},
                                                                             {"kRows", tiling.rows},
                                                                             {"kBatch", tiling.batch},
                                                                             {"kGroups", tiling.groups},
                                                                             {"kSplit", tiling.split},
                                                                             {"kUnroll", tiling.unroll}}),
                              .blocks = blocks,
                              .threads = tiling.threads(),
                              .shared_bytes = tiling.shared_bytes(),
                              .arguments = {out.field, x_.field, weight_.field, bias_.field},
                              .payload = exchanges ? std::optional(x_.elements(element_bytes())) : std::nullopt}));
  }

  const Problem& problem_;
  Plan plan_;
  i64 shards_ = 0;
  Operand x_{}, weight_{}, bias_{}, out_{};
};

Plan plan_of(const Problem& problem, const Choice& choice) {
  switch (choice.method) {
    case Method::direct: return Builder(problem, "direct", false).direct(choice.tiling, problem.one_piece);
    case Method::packed: return Builder(problem, "packed", false).packed(choice.tiling);
    default: return Builder(problem, "library", false).library();
  }
}

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch /*arch*/) {
  if (problem.batch == 0 || problem.k == 0) return {Builder(problem, "empty", false).empty()};

  // With nothing to sum, a plan for these sizes would divide by zero; the generic one just writes the bias.
  Plan generic = Builder(problem, "generic", true).direct(generic_tiling(problem.dtype), false);
  if (problem.r * problem.h == 0) return {generic};

  auto candidates = mapped<Plan>(ranked_choices(problem), [&](const Choice& each) { return plan_of(problem, each); });
  candidates.push_back(std::move(generic));
  return candidates;
}

std::vector<Problem> generic_variants(const Problem& problem) {
  std::vector<Problem> all;
  for (const bool bias : {false, true}) {
    for (const int x : {abi::kAligned, abi::kStrided}) {
      for (const int weight : {abi::kAligned, abi::kStrided}) {
        // Its exact plans are made too, so it has sizes that suit them.
        Problem& variant = all.emplace_back();
        variant.r = variant.ranks = problem.ranks;
        variant.h = variant.k = variant.batch = 8;
        variant.dtype = problem.dtype;
        variant.x_layout = static_cast<std::uint8_t>(x);
        variant.weight_layout = static_cast<std::uint8_t>(weight);
        variant.bias = bias;
        variant.out_overlaps = true;  // which only adds a copy
      }
    }
  }
  return all;
}

}  // namespace shapejit::detail::linear
