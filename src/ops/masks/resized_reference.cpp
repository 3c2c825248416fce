#include <algorithm>
#include <cmath>
#include <utility>

#include "op/comparison.hpp"
#include "ops/masks/resized.hpp"

namespace shapejit::detail::masks::resized {
namespace {

using Image = std::vector<float>;
using Size = std::array<std::int64_t, 2>;

struct Between {
  Between(std::int64_t pixel, std::int64_t from, std::int64_t to) {
    const float scale = static_cast<float>(from) / static_cast<float>(to);
    const float source = std::max(std::fma(scale, static_cast<float>(pixel) + 0.5F, -0.5F), 0.0F);
    first = std::min(static_cast<std::int64_t>(source), from - 1);
    second = std::min(first + 1, from - 1);
    weight = std::min(source - static_cast<float>(first), 1.0F);
  }

  [[nodiscard]] float blend(float a, float b) const { return std::fma(1 - weight, a, weight * b); }

  std::int64_t first, second;
  float weight;
};

Image resized_logits(const Array& masks, std::int64_t mask, Size size) {
  const std::int64_t rows = masks.sizes()[1], columns = masks.sizes()[2];
  const auto logit = [&](std::int64_t y, std::int64_t x) {
    return static_cast<float>(masks.get((mask * rows + y) * columns + x));
  };
  const bool copies = size == Size{rows, columns};
  Image widened;
  for (std::int64_t y = 0; y < rows && size[0] > 0; ++y) {
    for (std::int64_t x = 0; x < size[1]; ++x) {
      const Between across(x, columns, size[1]);
      widened.push_back(copies ? logit(y, x) : across.blend(logit(y, across.first), logit(y, across.second)));
    }
  }
  if (copies || widened.empty()) return widened;
  Image image;
  for (std::int64_t y = 0; y < size[0]; ++y) {
    const Between down(y, rows, size[0]);
    const float *upper = widened.data() + down.first * size[1], *lower = widened.data() + down.second * size[1];
    for (std::int64_t x = 0; x < size[1]; ++x) image.push_back(down.blend(upper[x], lower[x]));
  }
  return image;
}

// Calls visit(mask, pixel, strength) for the strongest mask of each prompt at each pixel: the first NaN, or else the
// first of the greatest.
template <class StrengthsOf, class Visit>
void for_winners(const Arrays& inputs, StrengthsOf strengths_of, Visit visit) {
  std::map<std::int64_t, std::vector<std::int64_t>> groups;
  for (std::int64_t mask = 0; const std::int64_t prompt : prompts_in(inputs)) groups[prompt].push_back(mask++);
  for (const auto& [prompt, rivals] : groups) {
    Image best = strengths_of(rivals[0]);
    std::vector<std::int64_t> winners(best.size(), rivals[0]);
    for (const std::int64_t mask : std::span(rivals).subspan(1)) {
      const Image strengths = strengths_of(mask);
      for (std::size_t pixel = 0; pixel < best.size(); ++pixel) {
        if (std::isnan(best[pixel]) || strengths[pixel] <= best[pixel]) continue;
        best[pixel] = strengths[pixel];
        winners[pixel] = mask;
      }
    }
    for (std::size_t pixel = 0; pixel < best.size(); ++pixel)
      visit(winners[pixel], static_cast<std::int64_t>(pixel), best[pixel]);
  }
}

Arrays with_boxes(const Array& masks, Size size) {
  const std::int64_t count = masks.sizes()[0];
  Arrays results;
  Array& inside = results.emplace("rendered", Array(DType::boolean, {count, size[0], size[1]})).first->second;
  Array& boxes = results.emplace("boxes", Array(DType::i32, {count, 4})).first->second;
  Array& areas = results.emplace("areas", Array(DType::i64, {count})).first->second;
  for (std::int64_t mask = 0; mask < count; ++mask) {
    std::array<std::int64_t, 4> box{};
    std::int64_t area = 0, pixel = -1;
    for (const float logit : resized_logits(masks, mask, size)) {
      ++pixel;
      if (!(logit > 0)) continue;
      const std::int64_t x = pixel % size[1], y = pixel / size[1];
      box = area++ == 0 ? std::array{x, y, x, y} : std::array{std::min(box[0], x), box[1], std::max(box[2], x), y};
      inside.set(mask * size[0] * size[1] + pixel, 1);
    }
    for (std::int64_t i = 4 * mask; const std::int64_t side : box) boxes.set(i++, static_cast<double>(side));
    areas.set(mask, static_cast<double>(area));
  }
  return results;
}

}  // namespace

Verdict compare_contest(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const Array& masks = inputs.at("masks");
  const Size size = size_asked_for(masks.sizes(), keys["height"], keys["width"]);
  const std::int64_t count = masks.sizes()[0];
  Array before(DType::i64, {count}), after(DType::i64, {count}), keep(DType::boolean, {count});
  const auto logits_of = [&](std::int64_t mask) {
    Image logits = resized_logits(masks, mask, size);
    before.set(mask, static_cast<double>(std::ranges::count_if(logits, [](float logit) { return logit > 0; })));
    return logits;
  };
  for_winners(inputs, logits_of, [&](std::int64_t mask, std::int64_t /*pixel*/, float logit) {
    if (logit > 0) after.set(mask, after.get(mask) + 1);
  });
  const auto threshold = static_cast<float>(keys.real("threshold"));
  for (std::int64_t mask = 0; mask < count; ++mask) {
    const float share = static_cast<float>(after.get(mask)) / static_cast<float>(std::max(before.get(mask), 1.0));
    keep.set(mask, share >= threshold ? 1 : 0);
  }
  return compare_exactly(results, {{"keep", keep}});
}

Verdict compare_rendering(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  Arrays expected = with_boxes(inputs.at("masks"), {keys["height"], keys["width"]});
  if (!inputs.contains("scores")) return compare_exactly(results, expected);
  Array& rendered = expected.at("rendered");
  const Array inside = std::exchange(rendered, Array(DType::boolean, rendered.sizes()));
  const std::int64_t pixels = keys["height"] * keys["width"];
  const auto scores_of = [&](std::int64_t mask) {
    const auto score = static_cast<float>(inputs.at("scores").get(mask));
    Image strengths;
    for (const std::byte covers :
         inside.bytes().subspan(static_cast<std::size_t>(mask * pixels), static_cast<std::size_t>(pixels)))
      strengths.push_back(covers != std::byte{} ? score : -HUGE_VALF);
    return strengths;
  };
  for_winners(inputs, scores_of, [&](std::int64_t mask, std::int64_t pixel, float /*score*/) {
    rendered.set(mask * pixels + pixel, inside.get(mask * pixels + pixel));
  });
  return compare_exactly(results, expected);
}

}  // namespace shapejit::detail::masks::resized
