// Made-up masks.
#pragma once

#include <random>

#include "shapejit/array.hpp"

namespace shapejit::detail::masks {

// Noisy discs, of which every fourth is a near twin of the one before, so that some are suppressed.
void draw_discs(Array& stack, std::mt19937_64& random);

}  // namespace shapejit::detail::masks
