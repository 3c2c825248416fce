// Random convolutions, and a reference that shares no code with the library's.
#pragma once

#include <cmath>
#include <complex>
#include <numbers>

#include "core/text.hpp"
#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {

// The whole problem, over all ranks.
struct Convolution {
  std::int64_t batch = 1, channels = 4, groups = 2, length = 0, taps = 0;
  DType dtype = DType::bf16, filter_dtype = dtype;
  bool bias = true, flip = false, zigzag = true, sharded = false;
};

inline std::string to_string(const Convolution& c) {
  return detail::text("B={} D={} G={} L={} K={} {} {} bias={} flip={} zigzag={} sharded={}", c.batch, c.channels,
                      c.groups, c.length, c.taps, shapejit::to_string(c.dtype), shapejit::to_string(c.filter_dtype),
                      c.bias, c.flip, c.zigzag, c.sharded);
}

using Spectrum = std::vector<std::complex<double>>;

inline void fourier(Spectrum& spectrum, double sign) {
  std::complex<double>* values = spectrum.data();
  const std::size_t size = spectrum.size();
  for (std::size_t i = 1, j = 0; i < size; ++i) {
    for (std::size_t bit = size / 2; ((j ^= bit) & bit) == 0;) bit /= 2;
    if (i < j) std::swap(values[i], values[j]);
  }
  for (std::size_t half = 1; half < size; half *= 2) {
    for (std::size_t k = 0; k < half; ++k) {
      const auto turn = std::polar(1.0, sign * std::numbers::pi * static_cast<double>(k) / static_cast<double>(half));
      for (std::size_t i = k; i < size; i += 2 * half) {
        const auto odd = values[i + half] * turn;
        values[i + half] = values[i] - odd;
        values[i] += odd;
      }
    }
  }
}

// Channels differ in scale by as much as their type allows, and so do filters, of which every other one decays.
struct Signals {
  Signals(const Convolution& of, std::uint64_t seed)
      : shape(of),
        random(seed),
        x1(random_array(random, of.dtype, {of.batch, of.channels, of.length})),
        x2(random_array(random, of.dtype, x1.sizes())),
        v(random_array(random, of.dtype, x1.sizes())),
        h(random_array(random, of.filter_dtype, {of.groups, of.taps})),
        bias(random_array(random, of.filter_dtype, {of.channels})) {
    const double ratio = of.dtype == DType::f16 || of.filter_dtype == DType::f16 ? 8 : 1e6;
    const auto scale = [&](std::int64_t index) { return std::pow(ratio, static_cast<double>(index % 3 - 1)); };
    for (std::int64_t i = 0; i < v.elements(); ++i) v.set(i, v.get(i) * scale(i / of.length % of.channels));
    for (std::int64_t d = 0; d < of.channels; ++d) bias.set(d, bias.get(d) * scale(filter_of(d)));
    for (std::int64_t i = 0; i < h.elements(); ++i) {
      const auto tap = static_cast<double>(of.flip ? of.taps - 1 - i % of.taps : i % of.taps);
      const double envelope =
          i / of.taps % 2 == 0 ? 1 / std::sqrt(static_cast<double>(of.taps)) : std::exp(-tap / 20) / 3;
      h.set(i, h.get(i) * envelope * scale(i / of.taps));
    }
  }

  [[nodiscard]] std::int64_t filter_of(std::int64_t channel) const { return channel / (shape.channels / shape.groups); }

  // [B, D, L], in f64.
  [[nodiscard]] Array expected() const {
    Array result(DType::f64, x1.sizes());
    Array rounded(shape.dtype, {1});
    const std::size_t size = std::bit_ceil(static_cast<std::size_t>(shape.length + std::min(shape.taps, shape.length)));
    for (std::int64_t row = 0; row < shape.batch * shape.channels && shape.length > 0; ++row) {
      const std::int64_t channel = row % shape.channels;
      Spectrum signal(size), filter(size);
      for (std::int64_t t = 0, i = row * shape.length; t < shape.length; ++t, ++i) {
        rounded.set(0, x2.get(i) * v.get(i));
        const bool overflows = shape.dtype == DType::f16 && std::isinf(rounded.get(0));
        signal[static_cast<std::size_t>(t)] = overflows ? x2.get(i) * v.get(i) : rounded.get(0);
        if (t < shape.taps)
          filter[static_cast<std::size_t>(t)] =
              h.get(filter_of(channel) * shape.taps + (shape.flip ? shape.taps - 1 - t : t));
      }
      if (shape.bias) filter[0] += bias.get(channel);
      fourier(signal, -1);
      fourier(filter, -1);
      for (std::size_t k = 0; k < size; ++k) signal[k] *= filter[k] / static_cast<double>(size);
      fourier(signal, 1);
      for (std::int64_t t = 0, i = row * shape.length; t < shape.length; ++t, ++i)
        result.set(i, x1.get(i) * signal[static_cast<std::size_t>(t)].real());
    }
    return result;
  }

  Convolution shape;
  std::mt19937_64 random;
  Array x1, x2, v, h, bias;
};

// In f16. Here and there x2 * v is far beyond that type's range, and x1 brings the result back into it.
inline Signals overflowing(const Convolution& shape) {
  Signals signals(shape, 1);
  for (std::int64_t i = 0; i < signals.x1.elements(); ++i) {
    signals.x1.set(i, signals.x1.get(i) / 4096);
    signals.x2.set(i, signals.x2.get(i) * 500);
    signals.v.set(i, signals.v.get(i) * 100);
  }
  return signals;
}

struct ConvolutionSetting {
  View inputs = View::contiguous, filters = View::contiguous, output = View::contiguous;
  Group* group = nullptr;
  Stream stream = nullptr;
};

// One rank's tensors on the device.
struct ConvolutionTrial {
  ConvolutionTrial(Engine& on, const Signals& of, const ConvolutionSetting& in = {})
      : engine(on),
        shape(of.shape),
        setting(in),
        rank(in.group == nullptr ? 0 : in.group->rank()),
        ranks(in.group == nullptr ? 1 : in.group->size()),
        x1(on, own_samples(of.x1), in.inputs, in.stream),
        x2(on, own_samples(of.x2), in.inputs, in.stream),
        v(on, own_samples(of.v), in.inputs, in.stream),
        h(on, own_share(of.h), in.filters, in.stream),
        bias(on, own_share(of.bias), in.filters, in.stream),
        out(on, shape.dtype, {shape.batch, shape.length / ranks, shape.channels}, in.output, in.stream) {}

  [[nodiscard]] Array own_samples(const Array& whole) const {
    const std::int64_t length = shape.length / ranks;
    const std::int64_t chunk = shape.zigzag && ranks > 1 ? length / 2 : length;
    Array mine(whole.dtype(), {shape.batch, shape.channels, length});
    for (std::int64_t i = 0; i < mine.elements(); ++i) {
      const std::int64_t t = i % length;
      mine.set(i, whole.get(i / length * shape.length +
                            (t < chunk ? rank * chunk + t : shape.length - (rank + 2) * chunk + t)));
    }
    return mine;
  }

  [[nodiscard]] Array own_share(const Array& whole) const {
    const std::int64_t each = whole.sizes()[0] / ranks;
    return shape.sharded ? whole.slice(rank * each, each) : whole;
  }

  [[nodiscard]] HyenaConv arguments() const {
    return {.x1 = x1,
            .x2 = x2,
            .v = v,
            .h = h,
            .bias = shape.bias ? std::optional(bias.tensor()) : std::nullopt,
            .num_groups = shape.groups,
            .group_dim = shape.groups == 0 ? 1 : shape.channels / shape.groups,
            .out = out,
            .group = setting.group,
            .zigzag = shape.zigzag,
            .flip_taps = shape.flip,
            .sharded_filter = shape.sharded};
  }

  // The bound holds for each sequence. A short one cannot average its roundings, and a sum of few terms may cancel.
  [[nodiscard]] ::testing::AssertionResult holds(const Array& expected_whole) const {
    engine.check(setting.stream);
    const Array got = out.read();
    const Array expected = own_samples(expected_whole);
    const std::int64_t length = shape.length / ranks;
    const bool rounded_once = ranks == 1 && shape.dtype != DType::f32;
    const double bound = (shape.dtype == DType::f32    ? 1e-5
                          : shape.dtype == DType::bf16 ? 2.6e-3
                                                       : 1e-3) *
                         (length >= (rounded_once ? 500 : 8000) || (shape.dtype == DType::f32 && length >= 50) ? 1
                          : length >= 500                                                                      ? 1.4
                                                                                                               : 3);
    for (std::int64_t row = 0; row < shape.batch * shape.channels; ++row) {
      double errors = 0, values = 0;
      for (std::int64_t t = 0; t < length; ++t) {
        const double wanted = expected.get(row * length + t);
        errors +=
            std::pow(got.get((row / shape.channels * length + t) * shape.channels + row % shape.channels) - wanted, 2);
        values += wanted * wanted;
      }
      if (!std::isnan(values) && !(errors <= bound * bound * values)) {
        return ::testing::AssertionFailure() << to_string(shape) << ": on rank " << rank << " of " << ranks
                                             << ", sequence " << row << " is off by " << std::sqrt(errors / values);
      }
    }
    return ::testing::AssertionSuccess();
  }

  [[nodiscard]] ::testing::AssertionResult gives(const Array& expected_whole) const {
    hyena_conv(engine, arguments(), setting.stream);
    return holds(expected_whole);
  }

  Engine& engine;
  Convolution shape;
  ConvolutionSetting setting;
  int rank, ranks;
  Placed x1, x2, v, h, bias, out;
};

inline ::testing::AssertionResult convolves_right(Engine& engine, const Convolution& shape,
                                                  const ConvolutionSetting& setting = {}) {
  const Signals signals(shape, static_cast<std::uint64_t>(shape.length + shape.taps));
  return ConvolutionTrial(engine, signals, setting).gives(signals.expected());
}

}  // namespace shapejit::testing
