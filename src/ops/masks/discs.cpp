#include <algorithm>
#include <cmath>
#include <tuple>

#include "ops/masks/operator.hpp"

namespace shapejit::detail::masks {

void draw_discs(Array& stack, std::mt19937_64& random) {
  const auto [count, height, width] = std::tuple(stack.sizes()[0], stack.sizes()[1], stack.sizes()[2]);
  const bool binary = size_of(stack.dtype()) == 1;
  const auto up_to = [&](std::int64_t most) {
    return static_cast<double>(random() >> 11) * 0x1p-53 * static_cast<double>(most);
  };
  double row = 0, column = 0, radius = 0;
  for (std::int64_t mask = 0, index = 0; mask < count; ++mask) {
    if (mask % 4 != 1) {
      row = up_to(height);
      column = up_to(width);
      radius = (0.05 + 0.2 * up_to(1)) * static_cast<double>(std::max(height, width));
    }
    for (std::int64_t y = 0; y < height; ++y) {
      for (std::int64_t x = 0; x < width; ++x) {
        const double down = static_cast<double>(y) - row;
        const double across = static_cast<double>(x) - column;
        const double logit = radius - std::sqrt(down * down + across * across) + up_to(2) - 1;
        stack.set(index++, !binary ? logit : logit > 0 ? 1 : 0);
      }
    }
  }
}

void make_discs(const Keys& keys, Arrays& inputs, std::mt19937_64& random) {
  for (const auto& [name, spec] : keys.inputs()) {
    if (inputs.contains(name)) continue;
    Array& made = inputs.emplace(name, Array(spec.dtype, spec.sizes)).first->second;
    if (spec.sizes.size() == 3) {
      draw_discs(made, random);
    } else {
      const std::uint64_t values = name == "prompts" ? 3 : 51;
      for (std::int64_t i = 0; i < made.elements(); ++i) made.set(i, static_cast<double>(random() % values) - 1);
    }
  }
}

}  // namespace shapejit::detail::masks
