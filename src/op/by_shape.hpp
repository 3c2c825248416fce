// Planning, running and checking an operator from a shape alone.
#pragma once

#include "op/declaration.hpp"

namespace shapejit::detail {

// Operator describes each.
namespace by_shape {
std::vector<PlanInfo> explain(const Declaration& of, const Shape& shape, int ranks, std::string_view arch);
Arrays shard(const Declaration& of, const Shape& shape, const Arrays& inputs, int rank, int ranks);
Arrays outputs(const Declaration& of, const Shape& shape, int rank, int ranks);
void call(const Declaration& of, Engine& engine, const Shape& shape, const Tensors& tensors, Group* group,
          Stream stream);
Verdict verify(const Declaration& of, const Shape& shape, const Arrays& inputs, const Arrays& results, int rank,
               int ranks);
}  // namespace by_shape

// Fills in the rest of its Planner, and all of its Operator but the functions. The result lasts as long as the process.
Declaration& keep(Declaration declaration);

}  // namespace shapejit::detail
