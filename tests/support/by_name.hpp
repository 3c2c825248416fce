// Running an operator as the tool does.
#pragma once

#include "support/placed.hpp"

namespace shapejit::testing {

// On one rank. Returns the outputs.
inline Arrays run_by_name(Engine& engine, const Operator& op, const Shape& shape, const Arrays& inputs) {
  Arrays results = op.outputs(shape, 0, 1);
  std::map<std::string, Placed> placed;
  Tensors tensors;
  for (const auto& [key, array] : op.shard(shape, inputs, 0, 1)) placed.try_emplace(key, engine, array);
  for (const auto& [key, array] : results) placed.try_emplace(key, engine, array.dtype(), array.sizes());
  for (const auto& [key, array] : placed) tensors.emplace(key, array.tensor());
  op.call(engine, shape, tensors, nullptr, nullptr);
  engine.check();
  for (auto& [key, array] : results) array = placed.at(key).read();
  return results;
}

}  // namespace shapejit::testing
