// The gradients of hyena_conv's inputs, from those inputs and the gradient of its result.
#pragma once

#include <cstdint>
#include <optional>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// The fields that HyenaConv has too are as in the forward call. Every tensor may have any strides.
struct HyenaConvBackward {
  Tensor x1, x2, v, h;
  std::optional<Tensor> bias{};
  Tensor grad_out;  // [B, l, D], of the type of x1
  std::int64_t num_groups, group_dim;

  // Each has the sizes and the type of its input, and is computed only if it is given. All ranks give the same ones.
  // Without sharded_filter the last two are this rank's share, and the ranks' shares add up to the gradient.
  std::optional<Tensor> grad_x1{}, grad_x2{}, grad_v{}, grad_h{}, grad_bias{};

  Group* group = nullptr;
  bool zigzag = true;
  bool flip_taps = false;
  bool sharded_filter = false;
};

// Queues the gradients, which replace what the tensors hold.
SHAPEJIT_API void hyena_conv_backward(Engine& engine, const HyenaConvBackward& call, Stream stream = nullptr);

}  // namespace shapejit
