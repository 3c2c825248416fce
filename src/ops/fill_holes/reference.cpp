#include <algorithm>

#include "op/comparison.hpp"
#include "ops/fill_holes/operator.hpp"

namespace shapejit::detail::holes {
namespace {

// Flags for the pixels of one mask.
using Flags = std::vector<bool>;

// Takes the component of `seed` out of `open`, and returns its pixels.
std::vector<std::int64_t> flood(Flags& open, std::int64_t seed, std::int64_t height, std::int64_t width) {
  std::vector<std::int64_t> found;
  const auto visit = [&](std::int64_t y, std::int64_t x) {
    if (y < 0 || y >= height || x < 0 || x >= width || !open[static_cast<std::size_t>(y * width + x)]) return;
    open[static_cast<std::size_t>(y * width + x)] = false;
    found.push_back(y * width + x);
  };
  visit(seed / width, seed % width);
  for (std::size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
    const std::int64_t y = found[next] / width, x = found[next] % width;
    for (int neighbour = 0; neighbour < 9; ++neighbour) visit(y + neighbour / 3 - 1, x + neighbour % 3 - 1);
  }
  return found;
}

void rewrite_side(Array& masks, std::int64_t mask, bool foreground, std::int64_t max_area) {
  const std::int64_t height = masks.sizes()[1], width = masks.sizes()[2], first = mask * height * width;
  Flags open;
  for (std::int64_t pixel = 0; pixel < height * width; ++pixel)
    open.push_back(foreground ? masks.get(first + pixel) > 0 : masks.get(first + pixel) <= 0);
  const std::int64_t limit = foreground ? std::min(max_area, std::count(open.begin(), open.end(), true) / 2) : max_area;
  for (std::int64_t seed = 0; seed < height * width; ++seed) {
    const std::vector<std::int64_t> component = flood(open, seed, height, width);
    if (std::ssize(component) > limit) continue;
    for (const std::int64_t pixel : component) masks.set(first + pixel, foreground ? -kFilledLogit : kFilledLogit);
  }
}

}  // namespace

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  Array expected = inputs.at("masks");
  for (std::int64_t mask = 0; mask < expected.sizes()[0]; ++mask) {
    for (const bool foreground : {false, true}) rewrite_side(expected, mask, foreground, keys["max_area"]);
  }
  return compare_exactly(results, {{"out", std::move(expected)}});
}

}  // namespace shapejit::detail::holes
