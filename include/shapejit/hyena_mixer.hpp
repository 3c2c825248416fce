// The whole sequence mixer of Evo 2 and other Hyena models: featurizer, gates, filter and skip, with a state.
#pragma once

#include <optional>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/group.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// l is this rank's number of samples. Every tensor may have any strides, and is f32, bf16 or f16 unless it says
// otherwise.
struct HyenaMixer {
  Tensor z;           // [B, l, 3 D]: each channel's gate, key and value side by side
  Tensor featurizer;  // [3 D, F], with the newest tap last. F is 1 to 4

  // [G, K], where each filter serves D / G neighbouring channels: taps, with lag 0 first. With `residues` it holds log
  // poles instead, and tap t is the sum of residue * exp(log_pole * t). Both are then f32, and K is 1 to 32.
  Tensor filter;
  std::optional<Tensor> residues{};

  std::optional<Tensor> skip{};             // [D]
  std::optional<Tensor> featurizer_bias{};  // [3 D]
  std::optional<Tensor> mask{};             // [B, l], of any type; zero marks padding

  // The state: both or neither. It is read, then updated in place, and zeros are the start of a sequence.
  std::optional<Tensor> recent{};  // [B, 3 D, F - 1]: the last rows of the masked z, oldest first
  std::optional<Tensor> inner{};   // [B, D, K - 1]: the last values of u, oldest first. With residues [B, D, K] in f32

  Tensor out;  // [B, l, D], of the type of z
  Group* group = nullptr;
  bool zigzag = true;      // of 2 R equal chunks rank r holds r and 2 R - 1 - r; else of R chunks it holds r
  bool flip_taps = false;  // the taps have lag 0 last
};

// Queues out = gate * (causal_conv(u, filter) + skip * u), where u = key * value, and the three are the columns of
// (causal_conv(z * mask, featurizer) + featurizer_bias) * mask.
SHAPEJIT_API void hyena_mixer(Engine& engine, const HyenaMixer& call, Stream stream = nullptr);

}  // namespace shapejit
