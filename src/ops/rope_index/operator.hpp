// What the sources of rope_index share, in the order in which a call meets them.
#pragma once

#include "op/keys.hpp"
#include "plan/built_in.hpp"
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

// "direct" is one launch, for a few thousand tokens. "tiled" is two, for up to half a million. "scanned" is three, for
// any number, and "generic" is the same standing in for another. All leave sizes and strides to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);

// See Planner::generic_variants.
std::vector<Problem> generic_variants(const Problem& problem);

// A convention as keys of a shape: a preset's name, and the rules that differ from it.
RopeConvention read_convention(const Keys& keys);
Shape keys_of(const RopeConvention& rules);

// The arguments that are not tensors.
struct Settings {
  const Keys& keys;
  std::int64_t merge = keys["merge"];
  std::int64_t image_token = keys["image_token"], video_token = keys["video_token"], start_token = keys["start_token"];
  float tokens_per_second = static_cast<float>(keys.real("tokens_per_second"));
  RopeConvention convention = read_convention(keys);
};

// Walks each row token by token. Throws for a malformed one.
Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

// A random, well-formed batch, unless there are inputs already. Throws if the blocks cannot fit.
void make_prompts(const Keys& keys, Arrays& inputs, std::mt19937_64& random);

}  // namespace shapejit::detail::mrope
