#include <complex>
#include <numbers>

#include "device/emulator/context.hpp"

namespace shapejit::detail::emulated {
namespace {

using Point = std::complex<double>;

// Of every `step`-th point of `from`, by halves while their number is even. `circle` has step * count points.
void fourier(const Point* from, Point* to, std::size_t count, std::size_t step, const Point* circle) {
  if (count % 2 != 0) {
    for (std::size_t k = 0; k < count; ++k) {
      to[k] = from[0];
      for (std::size_t i = 1; i < count; ++i) to[k] += from[i * step] * circle[i * k % count * step];
    }
    return;
  }
  const std::size_t half = count / 2;
  fourier(from, to, half, 2 * step, circle);
  fourier(from + step, to + half, half, 2 * step, circle);
  for (std::size_t k = 0; k < half; ++k) {
    const Point odd = to[half + k] * circle[k * step];
    to[half + k] = to[k] - odd;
    to[k] += odd;
  }
}

}  // namespace

void transform(const Transforms& transforms) {
  const auto size = static_cast<std::size_t>(transforms.size);
  const double step = (transforms.inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(size);
  std::vector<Point> circle(size), from(size), to(size);
  for (std::size_t i = 0; i < size; ++i) circle[i] = std::polar(1.0, step * static_cast<double>(i));
  auto* reals = static_cast<float*>(transforms.data);
  for (std::int64_t row = 0; row < transforms.rows; ++row, reals += size + 2) {
    auto* spectrum = reinterpret_cast<std::complex<float>*>(reals);
    for (std::size_t i = 0; i < size; ++i)
      from[i] = !transforms.inverse ? reals[i] : i <= size / 2 ? spectrum[i] : std::conj(spectrum[size - i]);
    fourier(from.data(), to.data(), size, 1, circle.data());
    if (transforms.inverse) {
      for (std::size_t i = 0; i < size; ++i) reals[i] = static_cast<float>(to[i].real());
    } else {
      for (std::size_t i = 0; i <= size / 2; ++i) spectrum[i] = std::complex<float>(to[i]);
    }
  }
}

}  // namespace shapejit::detail::emulated
