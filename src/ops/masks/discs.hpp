// Made-up masks.
#pragma once

#include <random>

#include "op/keys.hpp"

namespace shapejit::detail::masks {

// Noisy discs, of which every fourth is a near twin of the one before, so that some are suppressed.
void draw_discs(Array& stack, std::mt19937_64& random);

// Such discs for each stack that is missing, and small whole numbers for each list.
void make_discs(const Keys& keys, Arrays& inputs, std::mt19937_64& random);

}  // namespace shapejit::detail::masks
