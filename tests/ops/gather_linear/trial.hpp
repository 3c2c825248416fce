// Random inputs for gather_linear, and a reference that shares no code with the library's.
#pragma once

#include <cmath>

#include "core/text.hpp"
#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {

struct LinearShape {
  std::int64_t r, b, h, k;
  DType dtype = DType::f32;
  bool bias = true;

  [[nodiscard]] Shape keys() const {
    return {{"R", std::to_string(r)}, {"B", std::to_string(b)},    {"H", std::to_string(h)},
            {"K", std::to_string(k)}, {"dtype", to_string(dtype)}, {"bias", bias ? "true" : "false"}};
  }
  [[nodiscard]] std::string name() const {
    return detail::text("R={} B={} H={} K={} {} bias={}", r, b, h, k, to_string(dtype), bias);
  }
};

struct LinearViews {
  View x = View::contiguous, weight = View::contiguous, bias = View::contiguous, out = View::contiguous;
};

struct LinearInputs {
  // x depends on the seed, R, B and H alone, so ranks with different K agree on it.
  LinearInputs(const LinearShape& of, std::uint64_t seed)
      : shape(of),
        random(seed),
        x(random_array(random, of.dtype, {of.r, of.b, of.h})),
        weight(
            random_array(random, of.dtype, {of.k, of.r * of.h}, 1 / std::sqrt(static_cast<double>(of.r * of.h + 1)))),
        bias(random_array(random, of.dtype, {of.k})) {}

  [[nodiscard]] Array x_for(const Group* group) const {
    if (group == nullptr) return x;
    Array shard = x.slice(group->rank(), 1);
    shard.reshape({shape.b, shape.h});
    return shard;
  }

  // Every element must be within one rounding of the exact sum, plus f32's error over its terms.
  [[nodiscard]] ::testing::AssertionResult gave(const Array& out) const {
    const std::int64_t depth = shape.r * shape.h;
    const Array exact_x = x.as(DType::f64);
    const Array exact_weight = weight.as(DType::f64);
    const auto* xs = reinterpret_cast<const double*>(exact_x.bytes().data());
    const auto* weights = reinterpret_cast<const double*>(exact_weight.bytes().data());
    const double rounding = shape.dtype == DType::f32 ? 0x1p-24 : shape.dtype == DType::f16 ? 0x1p-11 : 0x1p-8;
    for (std::int64_t i = 0; i < shape.b * shape.k; ++i) {
      const std::int64_t row = i / shape.k;
      const std::int64_t column = i % shape.k;
      double sum = shape.bias ? bias.get(column) : 0;
      double magnitude = std::abs(sum);
      for (std::int64_t n = 0; n < depth; ++n) {
        const double term = xs[(n / shape.h * shape.b + row) * shape.h + n % shape.h] * weights[column * depth + n];
        sum += term;
        magnitude += term < 0 ? -term : term;
      }
      const bool close = std::abs(out.get(i) - sum) <= rounding * std::abs(sum) + 0x1p-21 * magnitude + 0x1p-24;
      if (!close)
        return ::testing::AssertionFailure()
               << shape.name() << ": out[" << row << ", " << column << "] is " << out.get(i) << ", not " << sum;
    }
    return ::testing::AssertionSuccess();
  }

  LinearShape shape;
  std::mt19937_64 random;
  Array x, weight, bias;
};

// One call's tensors on the device.
struct LinearTrial {
  LinearTrial(Engine& on, const LinearShape& shape, std::uint64_t seed, const LinearViews& views = {},
              Group* in = nullptr, Stream where = nullptr)
      : engine(on),
        group(in),
        stream(where),
        inputs(shape, seed),
        x(on, inputs.x_for(in), views.x, where),
        weight(on, inputs.weight, views.weight, where),
        bias(on, inputs.bias, views.bias, where),
        out(on, shape.dtype, {shape.b, shape.k}, views.out, where) {}

  [[nodiscard]] GatherLinear arguments() const {
    return {.x = x,
            .weight = weight,
            .bias = inputs.shape.bias ? std::optional(bias.tensor()) : std::nullopt,
            .out = out,
            .group = group};
  }

  void call() const { gather_linear(engine, arguments(), stream); }

  void refill(std::uint64_t seed) {
    inputs = LinearInputs(inputs.shape, seed);
    x.write(inputs.x_for(group));
    weight.write(inputs.weight);
    bias.write(inputs.bias);
  }

  [[nodiscard]] ::testing::AssertionResult is_right() const {
    engine.check(stream);
    if (!same_bits(x.read(), inputs.x_for(group)) || !same_bits(weight.read(), inputs.weight))
      return ::testing::AssertionFailure() << "an input changed";
    return inputs.gave(out.read());
  }

  [[nodiscard]] ::testing::AssertionResult runs_right() const {
    call();
    return is_right();
  }

  Engine& engine;
  Group* group;
  Stream stream;
  LinearInputs inputs;
  Placed x, weight, bias, out;
};

// Eager calls and replays alternate, each with new data.
inline void expect_right_eagerly_and_replayed(Engine& engine, Group& group, const LinearShape& shape) {
  const OwnedStream stream(engine);
  LinearTrial trial(engine, shape, 0, {}, &group, stream);
  const Graph graph = stream.capture([&] { trial.call(); });
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    trial.refill(seed);
    if (seed == 3) {
      trial.call();
    } else {
      graph(stream);
    }
    EXPECT_TRUE(trial.is_right()) << "rank " << group.rank() << ", call " << seed;
  }
}

inline constexpr LinearShape kTinyShape{.r = 4, .b = 12, .h = 32, .k = 56};

}  // namespace shapejit::testing
