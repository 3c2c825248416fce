// Random masks for the mask operators, and a reference that shares no code with the library's.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {

using Counts = std::vector<std::int64_t>;

inline Dims stack_sizes(std::int64_t count, const Dims& mask) {
  std::vector<std::int64_t> sizes{count};
  sizes.insert(sizes.end(), mask.begin(), mask.end());
  return Dims(sizes);
}

inline Array list_of(DType dtype, const std::vector<double>& values) {
  Array list(dtype, {std::ssize(values)});
  for (std::int64_t i = 0; i < list.elements(); ++i) list.set(i, values[static_cast<std::size_t>(i)]);
  return list;
}

// Mask i is 1 from spans[i].first up to spans[i].second, and -1 elsewhere.
inline Array spans_of(std::int64_t pixels, const std::vector<std::pair<int, int>>& spans) {
  Array stack(DType::f32, {std::ssize(spans), pixels});
  for (std::int64_t i = 0; i < stack.elements(); ++i) {
    const auto [begin, end] = spans[static_cast<std::size_t>(i / pixels)];
    stack.set(i, i % pixels >= begin && i % pixels < end ? 1 : -1);
  }
  return stack;
}

// Stretches of pixels with holes in them. A third are near twins of an earlier one, with IoUs on both sides of 0.7,
// and some are empty. Outside are negative numbers, zeros of both signs and NaNs.
inline Array random_masks(std::mt19937_64& random, DType dtype, std::int64_t count, const Dims& mask) {
  Array stack(DType::f32, stack_sizes(count, mask));
  const auto pixels = static_cast<std::uint64_t>(stack.elements() / std::max<std::int64_t>(count, 1));
  const bool binary = size_of(dtype) == 1;
  const float outside[]{0.0F, -0.0F, binary ? 0 : NAN, binary ? 0 : -3.25F};
  std::vector<std::pair<std::uint64_t, std::uint64_t>> spans;
  auto* next = reinterpret_cast<float*>(stack.bytes().data());
  for (std::int64_t i = 0; i < count; ++i) {
    const bool twin = i > 0 && random() % 3 == 0;
    const auto [begin, length] =
        twin ? spans[random() % spans.size()] : std::pair(random() % (pixels + 1), random() % (pixels / 2 + 2));
    spans.emplace_back(begin, length);
    const std::uint64_t holes = random() % 9 == 0 ? 256 : random() % 64;
    std::uint64_t state = random();
    for (std::uint64_t pixel = 0; pixel < pixels; ++pixel) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      const bool inside = pixel - begin < length && state >> 56 >= holes;
      *next++ = inside ? 1 + static_cast<float>(state >> 40 & 0xff) / 8 : outside[state >> 50 & 3];
    }
  }
  return stack.as(dtype);
}

// Equal, with NaNs in the same places and zeros of the same sign.
inline ::testing::AssertionResult identical(const char* name, const Array& got, const Array& expected) {
  if (same_bits(got, expected)) return ::testing::AssertionSuccess();
  if (got.sizes() != expected.sizes()) return ::testing::AssertionFailure() << name << " has other sizes";
  for (std::int64_t i = 0, count = got.elements(); i < count; ++i) {
    const double a = got.get(i);
    const double b = expected.get(i);
    if (std::isnan(a) ? !std::isnan(b) : a != b || std::signbit(a) != std::signbit(b))
      return ::testing::AssertionFailure() << name << "[" << i << "] is " << a << ", not " << b;
  }
  return ::testing::AssertionSuccess();
}

// Each mask as a set of pixels.
class PixelSets {
 public:
  explicit PixelSets(const Array& stack)
      : pixels_(stack.elements() / std::max<std::int64_t>(stack.sizes()[0], 1)),
        words_(pixels_ / 64 + 1),
        bits_(static_cast<std::size_t>(stack.sizes()[0] * words_)),
        areas_(static_cast<std::size_t>(stack.sizes()[0])) {
    const Array floats = stack.as(DType::f32);
    const auto* values = reinterpret_cast<const float*>(floats.bytes().data());
    std::uint64_t* bits = bits_.data();
    std::int64_t* areas = areas_.data();
    for (std::int64_t i = 0, count = stack.elements(); i < count; ++i) {
      if (!(values[i] > 0)) continue;
      bits[i / pixels_ * words_ + i % pixels_ / 64] |= std::uint64_t{1} << i % pixels_ % 64;
      ++areas[i / pixels_];
    }
  }

  [[nodiscard]] std::int64_t pixels() const { return pixels_; }
  [[nodiscard]] std::int64_t area(std::int64_t mask) const { return areas_.data()[mask]; }

  [[nodiscard]] float iou(std::int64_t mask, const PixelSets& others, std::int64_t other) const {
    const std::uint64_t* mine = bits_.data() + mask * words_;
    const std::uint64_t* theirs = others.bits_.data() + other * words_;
    std::int64_t both = 0;
    for (std::int64_t word = 0; word < words_; ++word) both += __builtin_popcountll(mine[word] & theirs[word]);
    return both == 0 ? 0 : static_cast<float>(both) / static_cast<float>(area(mask) + others.area(other) - both);
  }

 private:
  std::int64_t pixels_, words_;
  std::vector<std::uint64_t> bits_;
  std::vector<std::int64_t> areas_;
};

// The objects of all ranks.
struct Scene {
  Array masks, scores, last_occluded;
  float threshold = 0.7F;
  bool reverse = false;

  [[nodiscard]] std::int64_t count() const { return masks.sizes()[0]; }
};

// The seed also picks the direction, and the types of the lists.
inline Scene random_scene(std::uint64_t seed, std::int64_t count, const Dims& mask, DType dtype = DType::f32) {
  std::mt19937_64 random(seed);
  Scene scene{.masks = random_masks(random, dtype, count, mask),
              .scores = random_array(random, kFloatTypes.at(seed % 3), {count}),
              .last_occluded = Array(seed % 4 < 2 ? DType::i64 : DType::i32, {count}),
              .reverse = seed % 2 == 1};
  for (std::int64_t i = 0; i < count; ++i) scene.last_occluded.set(i, static_cast<double>(random() % 12) - 2);
  return scene;
}

struct Suppression {
  explicit Suppression(const Scene& scene)
      : out(scene.masks.as(DType::f32)),
        suppressed(DType::boolean, {scene.count()}),
        areas(DType::i64, {scene.count()}) {
    const PixelSets sets(scene.masks);
    const Array frames = scene.last_occluded.as(DType::i64);
    const auto* last = reinterpret_cast<const std::int64_t*>(frames.bytes().data());
    for (std::int64_t i = 0, count = scene.count(); i < count; ++i) {
      areas.set(i, static_cast<double>(sets.area(i)));
      for (std::int64_t j = 0; j < count; ++j) {
        if (last[j] < 0 || last[i] == last[j] || (last[i] < last[j]) != scene.reverse) continue;
        if (!(sets.iou(i, sets, j) >= scene.threshold)) continue;
        suppressed.set(i, 1);
        std::fill_n(reinterpret_cast<float*>(out.bytes().data()) + i * sets.pixels(), sets.pixels(), -10.0F);
        ++losers;
        break;
      }
    }
  }

  Array out, suppressed, areas;
  std::int64_t losers = 0;
};

struct MaskSetting {
  View inputs = View::contiguous, outputs = View::contiguous;
  Group* group = nullptr;
  Stream stream = nullptr;
  Counts counts{};  // of each rank, if there is a group
};

// One rank's tensors on the device.
struct MaskTrial {
  MaskTrial(Engine& on, Scene of, MaskSetting in = {})
      : engine(on),
        scene(std::move(of)),
        setting(std::move(in)),
        masks(on, own(scene.masks), setting.inputs, setting.stream),
        scores(on, own(scene.scores), setting.inputs, setting.stream),
        last_occluded(on, scene.last_occluded, setting.inputs, setting.stream),
        out(on, DType::f32, scene.masks.sizes(), setting.outputs, setting.stream),
        out_scores(on, DType::f32, {scene.count()}, setting.outputs, setting.stream),
        suppressed(on, DType::boolean, {scene.count()}, setting.outputs, setting.stream),
        areas(on, DType::i64, {scene.count()}, setting.outputs, setting.stream) {}

  [[nodiscard]] Array own(const Array& all) const {
    if (setting.group == nullptr) return all;
    const auto mine = setting.counts.begin() + setting.group->rank();
    return all.slice(std::accumulate(setting.counts.begin(), mine, std::int64_t{0}), *mine);
  }

  [[nodiscard]] SuppressMasks arguments() const {
    return {.masks = masks,
            .scores = scores.tensor(),
            .num_obj_per_gpu = setting.group != nullptr ? ObjectCounts(setting.counts) : std::nullopt,
            .last_occluded = last_occluded,
            .iou_threshold = scene.threshold,
            .reverse = scene.reverse,
            .out = out,
            .out_scores = out_scores.tensor(),
            .suppressed = suppressed,
            .areas = areas.tensor(),
            .group = setting.group};
  }

  [[nodiscard]] GatherMasks gather_arguments() const {
    const SuppressMasks all = arguments();
    return {all.masks, all.scores, all.num_obj_per_gpu, all.out, all.out_scores, all.group};
  }

  [[nodiscard]] ::testing::AssertionResult holds(const Array& expected_masks) const {
    engine.check(setting.stream);
    if (!same_bits(masks.read(), own(scene.masks))) return ::testing::AssertionFailure() << "an input changed";
    if (auto same = identical("out_scores", out_scores.read(), scene.scores.as(DType::f32)); !same) return same;
    return identical("out", out.read(), expected_masks);
  }

  [[nodiscard]] ::testing::AssertionResult is_right() const {
    engine.check(setting.stream);
    const Suppression expected(scene);
    if (auto same = identical("areas", areas.read(), expected.areas); !same) return same;
    if (auto same = identical("suppressed", suppressed.read(), expected.suppressed); !same) return same;
    return holds(expected.out);
  }

  [[nodiscard]] ::testing::AssertionResult suppresses_right() const {
    suppress_masks(engine, arguments(), setting.stream);
    return is_right();
  }

  [[nodiscard]] ::testing::AssertionResult gathers_right() const {
    gather_masks(engine, gather_arguments(), setting.stream);
    return holds(scene.masks.as(DType::f32));
  }

  Engine& engine;
  Scene scene;
  MaskSetting setting;
  Placed masks, scores, last_occluded, out, out_scores, suppressed, areas;
};

// Most tests share these shapes, and so their kernels.
inline const Dims kSmallMask{6, 10};
// More than one segment, and long enough for blocks to share a tile.
inline const Dims kLongMask{76, 100};

}  // namespace shapejit::testing
