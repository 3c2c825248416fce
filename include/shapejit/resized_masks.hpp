// Operators on masks at another resolution, which never hold the resized logits.
//
// Resizing is PyTorch's bilinear interpolation without align_corners, in f32. A pixel belongs to its object if its
// logit is then greater than zero. Only objects with equal prompts compete, and among equals the lower index wins.
#pragma once

#include <cstdint>
#include <optional>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// For a height or a width: that of the masks.
inline constexpr std::int64_t kOwnSize = -1;

struct SuppressShrunken {
  Tensor masks;  // [N, H, W]; f32, bf16 or f16
  std::int64_t height = kOwnSize, width = kOwnSize;
  std::optional<Tensor> prompts{};  // [N] i64 or i32
  float threshold = 0.3F;
  Tensor keep;  // [N] bool
};

// Queues this: each pixel goes to the object with the highest logit there, and an object is kept if that leaves it at
// least `threshold` of its area.
SHAPEJIT_API void suppress_shrunken(Engine& engine, const SuppressShrunken& call, Stream stream = nullptr);

struct RenderMasks {
  Tensor masks;  // [N, H, W]; f32, bf16 or f16
  std::int64_t height = 0, width = 0;
  std::optional<Tensor> scores{};   // [N]; f32, bf16 or f16
  std::optional<Tensor> prompts{};  // [N] i64 or i32
  Tensor rendered;                  // [N, height, width] bool
  Tensor boxes;                     // [N, 4] i32: x0, y0, x1 and y1, inclusive; zeros for an empty mask
  Tensor areas;                     // [N] i64
};

// Queues the resized masks. With scores, a pixel stays only with the best object that covers it; the boxes and the
// areas are from before that.
SHAPEJIT_API void render_masks(Engine& engine, const RenderMasks& call, Stream stream = nullptr);

}  // namespace shapejit
