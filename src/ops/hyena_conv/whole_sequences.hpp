// What surrounds every method that convolves whole sequences.
#pragma once

#include "ops/hyena_conv/plans.hpp"

namespace shapejit::detail::hyena {

// Where a method finds its inputs. It leaves its results in LaunchArgs::whole, which may be `signal`.
struct SequenceInputs {
  Field gate, signal, factor;
  bool has_gate, has_factor;
};

// Adds the steps that bring this rank's sequences together. Inputs whose samples lie apart are copied into rows, and
// ranks then trade x2 * v.
SequenceInputs gather_sequences(const Problem& problem, Plan& plan);

// Adds the step that takes the results to the output, on this rank or on the one that holds their samples.
void deliver_sequences(const Problem& problem, Plan& plan);

}  // namespace shapejit::detail::hyena
