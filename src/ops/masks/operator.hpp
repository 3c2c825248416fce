// What the sources of the mask operators share, in the order in which a call meets them.
#pragma once

#include <cstdint>
#include <random>

#include "common/abi.cuh"
#include "masks/abi.cuh"
#include "op/keys.hpp"
#include "plan/built_in.hpp"
#include "shapejit/masks.hpp"

namespace shapejit::detail::masks {

using namespace abi::masks;

enum class Task : std::uint8_t { gather, suppress, iou, nms };

// All that changes the plan. The number of objects does not, but for `few`.
struct Problem {
  std::int64_t pixels;
  std::uint8_t ranks;
  Task task;
  DType dtype;
  DType other_dtype;   // of mask_iou's b, or of `out`
  std::uint8_t width;  // the pixels that one access may move, in every stack of the call
  bool in_place;       // this rank's masks are already in `out`
  bool few;            // a block has a thread for every object
  bool prompted = false;
};

// A stack with its packed form in workspace.
struct Operand {
  Stack stack;
  Bits bits;
  std::int64_t steps_bytes, areas_bytes;
  std::int64_t segments, pack_blocks;
};

struct LaunchArgs {
  Stack out;
  Operand a;  // for suppress_masks and gather_masks: all objects' masks, which across ranks are `out`
  Operand b;
  Objects objects;
  abi::View ious;

  // What a rank sends, and the bytes of the longest payload.
  Stack own_masks;
  List own_scores;
  Shares<abi::kMaxRanks> shares;
  std::int64_t longest;
  bool scored;

  void* margin;  // follows the bits in workspace, since the product reads a little past them
  Sums sums, no_sums;
  std::int64_t sums_bytes, pairs_blocks;
  std::int64_t sift_blocks;

  // Of nms_masks.
  Sorting sorting;
  List keep;
  float score_threshold, least_iou;
};

// The bytes that a rank with so many objects sends to each other one.
std::int64_t payload_bytes(const LaunchArgs& args, DType dtype, std::int64_t objects);

std::int64_t pixels_in(const Dims& stack);

List list_of(const std::optional<Tensor>& tensor);

// As PyTorch rounds a number that it compares with a tensor of this type.
float rounded_to(DType dtype, float value);

// With the axes of a mask merged where they can be.
Stack stack_of(const Tensor& tensor);

// Whether `part` is the very memory of the rows of `whole` from `first` on.
bool is_rows_of(const Tensor& part, const Tensor& whole, std::int64_t first);

Problem prepare_gathering(const GatherMasks& call, const RankInfo& ranks, LaunchArgs& args);
Problem prepare_suppression(const SuppressMasks& call, const RankInfo& ranks, LaunchArgs& args);
Problem prepare_iou(const MaskIou& call, const RankInfo& ranks, LaunchArgs& args);
Problem prepare_nms(const NmsMasks& call, const RankInfo& ranks, LaunchArgs& args);

// "sift" dismisses most pairs unseen, and serves suppress_masks with few objects. "product" compares all pairs on the
// tensor cores. "screen" tries the first on many objects, and falls back on the second. "direct" is gather_masks.
// "generic" is one of the others with the size of a mask left to the launch.
std::vector<Plan> plans(const Problem& problem, Arch arch);
std::vector<Problem> generic_variants(const Problem& problem);

inline constexpr const char* kPerMask = "one for each mask";

// For the operators that take objects in order of prompt and score. Throws if there are too many.
void check_sortable(const char* op, const Tensor& masks);

// The step before it must wait for its own predecessor, and have blocks whenever there are objects.
void add_sorting(Plan& plan, FieldOf<Sorting> sorting);

// Each object's, or zeros if the inputs have none.
std::vector<std::int64_t> prompts_in(const Arrays& inputs);

Verdict compare_gathering(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_suppression(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_iou(const Keys& keys, const Arrays& inputs, const Arrays& results);
Verdict compare_nms(const Keys& keys, const Arrays& inputs, const Arrays& results);

// Noisy discs, of which every fourth is a near twin of the one before, so that some are suppressed.
void draw_discs(Array& stack, std::mt19937_64& random);

// Such discs for each stack that is missing, and small whole numbers for each list.
void make_discs(const Keys& keys, Arrays& inputs, std::mt19937_64& random);

}  // namespace shapejit::detail::masks
