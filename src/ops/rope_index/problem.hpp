// From a call's tensors to its problem and its LaunchArgs.
#pragma once

#include "common/abi.cuh"
#include "op/declaration.hpp"
#include "rope_index/abi.cuh"
#include "shapejit/rope_index.hpp"

namespace shapejit::detail::mrope {

// One launch serves this many words and grids.
inline constexpr std::int64_t kMostDirectWords = 128;
inline constexpr std::int64_t kMostDirectGrids = 126;
inline constexpr std::int64_t kDirectSliceWords = 16;

// Every tile joins the spans of all earlier ones. Past this many, a launch that does it once for all costs less.
inline constexpr std::int64_t kMostJoinedTiles = 512;

// All that the plan knows of the sizes.
enum class Scale : std::uint8_t { empty, half_direct, direct, tiled, any };

struct Problem {
  RopeConvention convention;
  Scale scale;
  DType mark;  // of the ids, or of the token types
  DType mask;  // only its width matters
  bool masked;
  bool carries;  // some table travels among the arguments
};

struct LaunchArgs {
  rope::Results results;
  rope::Tokens tokens;
  rope::Grids grids;
  rope::Workspace workspace;
  abi::StatusRef status;
  std::int64_t rows, tiles, entries, direct_jobs, survey_jobs;
  rope::Carried<kMostRopeHostValues> carried;
};

// Tables on the host are copied into the arguments, unless the ids are there too.
Problem prepare(const RopeIndex& call, const RankInfo& ranks, LaunchArgs& args);

}  // namespace shapejit::detail::mrope
