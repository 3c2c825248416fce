// Refuses what the mask operators cannot take. Errors name the operator and the argument.
#pragma once

#include "ops/arguments.hpp"
#include "shapejit/masks.hpp"

namespace shapejit::detail::masks {

// These keep the kernels' counts of pixels and of jobs within 32 bits.
inline constexpr std::int64_t kMaxObjects = std::int64_t{1} << 24;
inline constexpr std::int64_t kMaxPixels = std::int64_t{1} << 30;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 42;

// What a problem needs to know of its group.
struct Team {
  int rank = 0;
  int ranks = 1;
};

extern const Types kLogitsOrBits;  // what mask_iou takes

std::int64_t pixels_of(const Tensor& stack);

// Returns the sizes of all ranks' masks together.
Dims check_counts(const char* op, const Tensor& masks, const ObjectCounts& counts, Team team);

// Whether `part` is the very memory of the rows of `whole` from `first` on.
bool is_rows_of(const Tensor& part, const Tensor& whole, std::int64_t first);

GatherMasks gathering_of(const SuppressMasks& call);

void check(const char* op, const GatherMasks& call, Team team);
void check(const SuppressMasks& call, Team team);
void check(const MaskIou& call);

}  // namespace shapejit::detail::masks
