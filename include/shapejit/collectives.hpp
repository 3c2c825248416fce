// The exchanges of gather_linear's backward pass. Each is the other's gradient.
#pragma once

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// Both tensors are f32, both bf16 or both f16, with any strides.
struct AllGatherCall {
  Tensor x;    // [R, B, H]; with a group, this rank's [B, H]
  Tensor out;  // [B, R * H]
  Group* group = nullptr;
};

struct ReduceScatterCall {
  Tensor x;    // [R, B, W]; with a group, this rank's [B, W]
  Tensor out;  // [B, W]; with a group, this rank's W / R columns of that
  Group* group = nullptr;
};

// Queues out = concat(x[0], ..., x[R - 1]), bit for bit.
SHAPEJIT_API void all_gather(Engine& engine, const AllGatherCall& call, Stream stream = nullptr);

// Queues out = x[0] + ... + x[R - 1], summed in f32 in that order.
SHAPEJIT_API void reduce_scatter(Engine& engine, const ReduceScatterCall& call, Stream stream = nullptr);

}  // namespace shapejit
