// From a call's tensors to a checked problem and its frame, for all three mask operators.
#pragma once

#include <cstdint>

#include "common/abi.cuh"
#include "masks/abi.cuh"
#include "ops/masks/checks.hpp"
#include "shapejit/masks.hpp"

namespace shapejit::detail::masks {

using namespace abi::masks;

enum class Task : std::uint8_t { gather, suppress, iou };

// All that changes the plan. The number of objects does not, but for `few`.
struct Problem {
  std::int64_t pixels;
  std::uint16_t ranks;
  Task task;
  DType dtype;
  DType other_dtype;   // of mask_iou's b
  std::uint8_t width;  // the pixels that one access may move, in every stack of the call
  bool in_place;       // this rank's masks are already in `out`
  bool few;            // a block has a thread for every object
};

// A stack with its packed form in workspace.
struct Operand {
  Stack stack;
  Bits bits;
  std::int64_t steps_bytes, areas_bytes;
  std::int64_t segments, pack_blocks;
};

struct Frame {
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
};

// The bytes that a rank with so many objects sends to each other one.
std::int64_t payload_bytes(const Frame& frame, DType dtype, std::int64_t objects);

// With the axes of a mask merged where they can be.
Stack stack_of(const Tensor& tensor);

// Each throws for a wrong shape, type or device. The call's own group is not looked at. The frame starts as zeros.
Problem make_problem(const GatherMasks& call, Team team, Frame& frame);
Problem make_problem(const SuppressMasks& call, Team team, Frame& frame);
Problem make_problem(const MaskIou& call, Frame& frame);

}  // namespace shapejit::detail::masks
