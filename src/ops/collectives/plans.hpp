#pragma once

#include "op/declaration.hpp"
#include "shapejit/collectives.hpp"

namespace shapejit::detail::collectives {

// No size is compiled in, since the link bounds the time.
struct Problem {
  std::uint8_t ranks;
  DType dtype;
  bool sums;
  bool chunked;  // the rows of every shard are whole, aligned chunks
};

// Both are [B, R, H]. The one that holds only this rank's shard has a stride of 0 along R.
struct LaunchArgs {
  abi::View out, x;
};

Problem prepare_gather(const AllGatherCall& call, const RankInfo& ranks, LaunchArgs& args);
Problem prepare_sum(const ReduceScatterCall& call, const RankInfo& ranks, LaunchArgs& args);
std::vector<Plan> plans(const Problem& problem, Arch arch);
std::vector<Problem> generic_variants(const Problem& problem);

}  // namespace shapejit::detail::collectives
