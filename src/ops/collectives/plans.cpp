#include "ops/collectives/plans.hpp"

#include "plan/built_in.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::collectives {
namespace {

constexpr int kThreads = 512;

// `shard_stride` separates the shards of an x that has no axis for them.
abi::View shards_of(const Tensor& tensor, std::int64_t shards, std::int64_t width, std::int64_t shard_stride) {
  const Dims& strides = tensor.strides();
  const std::size_t last = strides.size() - 1;
  return {tensor.data(),
          {tensor.sizes()[last - 1], shards, width},
          {strides[last - 1], last == 2 ? strides[0] : shard_stride * strides[last], strides[last]}};
}

Problem problem_of(const LaunchArgs& args, DType dtype, const RankInfo& ranks, bool sums) {
  return {.ranks = static_cast<std::uint8_t>(ranks.ranks),
          .dtype = dtype,
          .sums = sums,
          .chunked = layout_of(args.x, dtype) != abi::kStrided && layout_of(args.out, dtype) != abi::kStrided};
}

Plan plan_of(const Problem& problem, bool generic) {
  const auto sizes = field(&LaunchArgs::x) / &abi::View::size;
  const std::int64_t bytes = size_of(problem.dtype);
  KernelStep step = dependent_and_capped(
      {.spec = built_in_spec("collectives/shards",
                             {{"T", problem.dtype},
                              {"kRanks", int{problem.ranks}},
                              {"kSums", problem.sums},
                              {"kLayout", problem.chunked && !generic ? abi::kAligned : abi::kStrided},
                              {"kThreads", kThreads}}),
       .blocks = SizeExpr{.factor = problem.ranks}.times(sizes[0]).times(sizes[2], abi::kPartBytes / bytes),
       .threads = kThreads,
       .arguments = {&LaunchArgs::out, &LaunchArgs::x},
       .blocks_per_multiprocessor = 4});
  step.pipelined = problem.ranks > 1;
  if (problem.ranks > 1) step.payload = SizeExpr{.factor = bytes}.times(sizes[0]).times(sizes[2]);
  return {.name = generic ? "generic" : "direct", .steps = {std::move(step)}, .generic = generic};
}

}  // namespace

Problem prepare_gather(const AllGatherCall& call, const RankInfo& ranks, LaunchArgs& args) {
  const std::int64_t shards = ranks.grouped ? ranks.ranks : call.x.sizes()[0],
                     width = call.x.sizes()[call.x.sizes().size() - 1];
  args = {.out = shards_of(call.out, shards, width, width), .x = shards_of(call.x, shards, width, 0)};
  return problem_of(args, call.x.dtype(), ranks, false);
}

Problem prepare_sum(const ReduceScatterCall& call, const RankInfo& ranks, LaunchArgs& args) {
  const std::int64_t shards = ranks.grouped ? ranks.ranks : call.x.sizes()[0], width = call.out.sizes()[1];
  args = {.out = shards_of(call.out, shards, width, 0), .x = shards_of(call.x, shards, width, width)};
  return problem_of(args, call.x.dtype(), ranks, true);
}

std::vector<Plan> plans(const Problem& problem, Arch /*arch*/) {
  return {plan_of(problem, false), plan_of(problem, true)};
}

std::vector<Problem> generic_variants(const Problem& problem) { return {problem}; }

}  // namespace shapejit::detail::collectives
