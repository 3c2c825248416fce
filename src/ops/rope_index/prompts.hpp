#pragma once

#include "ops/rope_index/reference.hpp"

namespace shapejit::detail::mrope {

// A random, well-formed batch, unless there are inputs already. Throws if the blocks cannot fit.
void make_prompts(const Keys& keys, Arrays& inputs, std::mt19937_64& random);

}  // namespace shapejit::detail::mrope
