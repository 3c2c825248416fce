// Masks of tracked objects: gathering them across ranks, comparing them, and suppressing those that overlap.
//
// A stack of masks is [objects, ...], with any trailing shape and any strides. A pixel belongs to its object if it is
// greater than zero. Below, n is this rank's number of objects and N is that of all ranks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// What a suppressed mask is filled with.
inline constexpr float kNoObjectLogit = -10;

// Every rank's n, the same on all ranks. A rank that is alone may leave it out. It is read only during the call.
using ObjectCounts = std::optional<std::span<const std::int64_t>>;

struct GatherMasks {
  Tensor masks;                    // [n, ...]; f32, bf16 or f16
  std::optional<Tensor> scores{};  // [n]; f32, bf16 or f16
  ObjectCounts num_obj_per_gpu{};
  Tensor out;                          // [N, ...] f32; `masks` may be this rank's own rows of it
  std::optional<Tensor> out_scores{};  // [N] f32, if there are scores; likewise
  Group* group = nullptr;
};

// Queues the concatenation of every rank's masks and scores.
SHAPEJIT_API void gather_masks(Engine& engine, const GatherMasks& call, Stream stream = nullptr);

// Fields that GatherMasks has too mean the same.
struct SuppressMasks {
  Tensor masks;
  std::optional<Tensor> scores{};
  ObjectCounts num_obj_per_gpu{};
  Tensor last_occluded;  // [N] i64 or i32: a frame number, or negative for never
  float iou_threshold = 0.7F;
  bool reverse = false;
  Tensor out;  // f32, or of the type of `masks`
  std::optional<Tensor> out_scores{};
  Tensor suppressed;              // [N] bool
  std::optional<Tensor> areas{};  // [N] i64: each mask's pixels before suppression
  Group* group = nullptr;
  std::optional<Tensor> prompts{};  // [N] i64 or i32: only objects with equal values compete
};

// Queues gather_masks, and then: of two objects whose IoU reaches the threshold, the one occluded more recently (less
// recently with `reverse`) is suppressed, provided that the other has ever been occluded.
SHAPEJIT_API void suppress_masks(Engine& engine, const SuppressMasks& call, Stream stream = nullptr);

// The sizes that `out` must have. Throws, in the name of `op`, if the counts do not fit the masks or the group.
SHAPEJIT_API Dims gathered_sizes(const Tensor& masks, const ObjectCounts& num_obj_per_gpu, const Group* group,
                                 const char* op = "gathered_sizes");

struct MaskIou {
  Tensor a;    // [N, ...]; f32, bf16, f16, bool or u8
  Tensor b;    // [M, ...], with the trailing shape of a, and any of those types
  Tensor out;  // [N, M] f32
};

// Queues the intersection over union of every pair, as an f32 division. That of two empty masks is 0.
SHAPEJIT_API void mask_iou(Engine& engine, const MaskIou& call, Stream stream = nullptr);

struct NmsMasks {
  Tensor masks;               // [N, ...]; f32, bf16, f16, bool or u8
  Tensor scores;              // [N]; f32, bf16 or f16
  float score_threshold = 0;  // it is rounded to the type of `scores`
  float iou_threshold = 0.5F;
  Tensor keep;  // [N] bool
};

// Queues non-maximum suppression. Of the masks that score above their threshold, best first and then by index, each
// that is kept drops the later ones whose IoU with it is above its threshold.
SHAPEJIT_API void nms_masks(Engine& engine, const NmsMasks& call, Stream stream = nullptr);

}  // namespace shapejit
