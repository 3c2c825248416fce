#include "op/declare.hpp"
#include "ops/collectives/plans.hpp"
#include "ops/collectives/reference.hpp"

namespace shapejit {
namespace detail::collectives {
namespace {

void check_width(const ReduceScatterCall& call, const RankInfo& ranks) {
  if (call.x.sizes()[call.x.sizes().size() - 1] % ranks.ranks != 0)
    reject("reduce_scatter: x is {}, but its columns must split evenly over {} ranks", to_string(call.x.sizes()),
           ranks.ranks);
}

const Declaration& kAllGather = Declare<AllGatherCall>("all_gather", "R B H dtype=f32|bf16|f16")
                                    .in(&AllGatherCall::x, "x: dtype[R@ranks, B, H]")
                                    .out(&AllGatherCall::out, "out: dtype[B, R*H]")
                                    .group(&AllGatherCall::group, "B H dtype")
                                    .planner(prepare_gather, plans, generic_variants)
                                    .reference(compare_gathered)
                                    .listed();

const Declaration& kReduceScatter = Declare<ReduceScatterCall>("reduce_scatter", "R B W dtype=f32|bf16|f16")
                                        .in(&ReduceScatterCall::x, "x: dtype[R@ranks, B, W]")
                                        .out(&ReduceScatterCall::out, "out: dtype[B, W/ranks]")
                                        .group(&ReduceScatterCall::group, "B W dtype")
                                        .check(check_width)
                                        .planner(prepare_sum, plans, generic_variants)
                                        .reference(compare_summed)
                                        .listed();

}  // namespace
}  // namespace detail::collectives

void all_gather(Engine& engine, const AllGatherCall& call, Stream stream) {
  detail::queue(detail::collectives::kAllGather, engine, &call, stream);
}

void reduce_scatter(Engine& engine, const ReduceScatterCall& call, Stream stream) {
  detail::queue(detail::collectives::kReduceScatter, engine, &call, stream);
}

}  // namespace shapejit
