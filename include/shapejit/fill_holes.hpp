// Closing the small holes of masks, and removing their specks.
#pragma once

#include <cstdint>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

struct FillHoles {
  Tensor masks;  // [N, H, W] logits; f32, bf16 or f16
  std::int64_t max_area = 0;
  Tensor out;  // like masks; it may be masks itself
};

// Queues two passes over each mask's 8-connected components. Those of pixels <= 0 with at most `max_area` pixels become
// 0.1. Then those of pixels > 0 with at most that many, and at most half of all such pixels, become -0.1.
SHAPEJIT_API void fill_holes(Engine& engine, const FillHoles& call, Stream stream = nullptr);

}  // namespace shapejit
