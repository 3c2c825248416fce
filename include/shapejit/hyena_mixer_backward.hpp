// The gradients of hyena_mixer, from its inputs alone.
#pragma once

#include <optional>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

struct HyenaMixerBackward {
  // As in the HyenaMixer, which had no state.
  Tensor z, featurizer, filter;
  std::optional<Tensor> residues{}, skip{}, featurizer_bias{}, mask{};

  Tensor grad_out;  // [B, l, D], of the type of z

  // Each has the sizes and the type of its argument, and is overwritten. Those that are left out cost nothing. In a
  // group all ranks ask for the same ones, and get their shares of the parameters' gradients, which add up to the
  // whole.
  std::optional<Tensor> grad_z{}, grad_featurizer{}, grad_filter{}, grad_residues{}, grad_skip{},
      grad_featurizer_bias{};

  Group* group = nullptr;
  bool zigzag = true;
  bool flip_taps = false;
};

// Queues the gradients of sum(out * grad_out).
SHAPEJIT_API void hyena_mixer_backward(Engine& engine, const HyenaMixerBackward& call, Stream stream = nullptr);

}  // namespace shapejit
