#include <algorithm>
#include <bit>
#include <cstring>

#include "op/comparison.hpp"
#include "ops/masks/operator.hpp"

namespace shapejit::detail::masks {
namespace {

struct Bitmap {
  std::vector<std::uint64_t> words;
  std::int64_t area = 0;
};

std::vector<Bitmap> bitmaps_of(const Array& stack) {
  std::vector<Bitmap> bitmaps(static_cast<std::size_t>(stack.sizes()[0]));
  std::int64_t index = 0;
  for (Bitmap& bitmap : bitmaps) {
    const std::size_t pixels = static_cast<std::size_t>(stack.elements()) / bitmaps.size();
    bitmap.words.resize((pixels + 63) / 64);
    for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
      if (!(stack.get(index++) > 0)) continue;
      bitmap.words[pixel / 64] |= std::uint64_t{1} << pixel % 64;
      ++bitmap.area;
    }
  }
  return bitmaps;
}

float iou_of(const Bitmap& a, const Bitmap& b) {
  std::int64_t shared = 0;
  for (std::size_t i = 0; i < a.words.size(); ++i) {
    if (const std::uint64_t both = a.words[i] & b.words[i]; both != 0) shared += std::popcount(both);
  }
  return static_cast<float>(shared) / static_cast<float>(std::max<std::int64_t>(a.area + b.area - shared, 1));
}

Arrays with_scores(Arrays expected, const Arrays& inputs) {
  if (inputs.contains("scores")) expected.emplace("out_scores", inputs.at("scores").as(DType::f32));
  return expected;
}

Array reference_iou(const Array& a, const Array& b) {
  Array ious(DType::f32, {a.sizes()[0], b.sizes()[0]});
  const std::vector<Bitmap> columns = bitmaps_of(b);
  std::int64_t index = 0;
  for (const Bitmap& row : bitmaps_of(a)) {
    for (const Bitmap& column : columns) ious.set(index++, iou_of(row, column));
  }
  return ious;
}

Arrays reference_suppression(const Arrays& inputs, float threshold, bool reverse) {
  const Array &masks = inputs.at("masks"), &last_occluded = inputs.at("last_occluded");
  const std::vector<std::int64_t> prompts = prompts_in(inputs);
  const std::vector<Bitmap> bitmaps = bitmaps_of(masks);
  const std::int64_t count = masks.sizes()[0];
  Arrays results;
  Array& out = results.emplace("out", masks.as(DType::f32)).first->second;
  Array& suppressed = results.emplace("suppressed", Array(DType::boolean, {count})).first->second;
  Array& areas = results.emplace("areas", Array(DType::i64, {count})).first->second;
  for (std::int64_t i = 0; i < count; ++i) {
    const Bitmap& bitmap = bitmaps[static_cast<std::size_t>(i)];
    const double mine = last_occluded.get(i);
    bool beaten = false;
    for (std::int64_t j = 0; j < count && !beaten; ++j) {
      const double other = last_occluded.get(j);
      beaten = other > -1 && (reverse ? mine < other : mine > other) &&
               prompts[static_cast<std::size_t>(i)] == prompts[static_cast<std::size_t>(j)] &&
               iou_of(bitmap, bitmaps[static_cast<std::size_t>(j)]) >= threshold;
    }
    areas.set(i, static_cast<double>(bitmap.area));
    suppressed.set(i, beaten ? 1 : 0);
    const std::int64_t pixels = masks.elements() / count;
    for (std::int64_t pixel = 0; beaten && pixel < pixels; ++pixel) out.set(i * pixels + pixel, kNoObjectLogit);
  }
  return results;
}

}  // namespace

std::vector<std::int64_t> prompts_in(const Arrays& inputs) {
  std::vector<std::int64_t> prompts(static_cast<std::size_t>(inputs.at("masks").sizes()[0]));
  if (!inputs.contains("prompts") || prompts.empty()) return prompts;
  const Array& given = inputs.at("prompts");
  // A double would not tell all of them apart.
  const Array wide = given.dtype() == DType::i64 ? given : given.as(DType::i64);
  std::memcpy(prompts.data(), wide.bytes().data(), wide.bytes().size());
  return prompts;
}

Verdict compare_gathering(const Keys& /*keys*/, const Arrays& inputs, const Arrays& results) {
  return compare_exactly(results, with_scores({{"out", inputs.at("masks").as(DType::f32)}}, inputs));
}

Verdict compare_suppression(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  Arrays expected = reference_suppression(inputs, static_cast<float>(keys.real("threshold")), keys.flag("reverse"));
  return compare_exactly(results, with_scores(std::move(expected), inputs));
}

Verdict compare_iou(const Keys& /*keys*/, const Arrays& inputs, const Arrays& results) {
  return compare_exactly(results, {{"out", reference_iou(inputs.at("a"), inputs.at("b"))}});
}

Verdict compare_nms(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const std::vector<Bitmap> bitmaps = bitmaps_of(inputs.at("masks"));
  const Array& scores = inputs.at("scores");
  const float least_score = rounded_to(scores.dtype(), static_cast<float>(keys.real("score_threshold")));
  const auto most_iou = static_cast<float>(keys.real("iou_threshold"));
  std::vector<std::int64_t> open;
  for (std::int64_t i = 0; i < scores.elements(); ++i) {
    if (scores.get(i) > least_score) open.push_back(i);
  }
  std::ranges::stable_sort(open, std::greater(), [&](std::int64_t i) { return scores.get(i); });
  Array keep(DType::boolean, scores.sizes());
  std::vector<const Bitmap*> kept;
  for (const std::int64_t i : open) {
    const Bitmap& own = bitmaps[static_cast<std::size_t>(i)];
    if (std::ranges::any_of(kept, [&](const Bitmap* other) { return iou_of(own, *other) > most_iou; })) continue;
    kept.push_back(&own);
    keep.set(i, 1);
  }
  return compare_exactly(results, {{"keep", keep}});
}

}  // namespace shapejit::detail::masks
