// Defines an operator, tunes it against a reference, and calls it. Without a GPU, run it with SHAPEJIT_DEVICE=emulator.
#include <iostream>
#include <shapejit/shapejit.hpp>
#include <vector>

namespace {

constexpr const char* kSource = R"(
__global__ void scale(const T* x, float by, T* y) {
  for (int i = threadIdx.x; i < H; i += BLOCK) y[blockIdx.x * H + i] = T(float(x[blockIdx.x * H + i]) * by);
})";

void reference(const shapejit::Arrays& inputs, const std::map<std::string, double>& scalars,
               shapejit::Arrays& results) {
  const shapejit::Array& x = inputs.at("x");
  for (std::int64_t i = 0; i < x.elements(); ++i) results.at("y").set(i, x.get(i) * scalars.at("by"));
}

}  // namespace

int main() try {
  shapejit::Engine engine;
  const auto scale = shapejit::define(engine, {.name = "my.scale",
                                               .signature = "x: T[..., n, H], by: float -> y: T[..., n, H]",
                                               .kernel = {.source = kSource, .entry = "scale"},
                                               .grid = "n",
                                               .block = "BLOCK",
                                               .tune = {{"BLOCK", {128, 256}}},
                                               .reference = reference});
  const shapejit::Dims sizes{2, 4, 512};
  std::vector values(4096, 21.0F);
  const shapejit::Buffer from(engine, values.size() * sizeof(float)), to(engine, from.bytes());
  from.upload(std::as_bytes(std::span(values)));
  const shapejit::Tensor x = from.tensor(shapejit::DType::f32, sizes), y = to.tensor(shapejit::DType::f32, sizes);

  const shapejit::Tuning tuning = shapejit::tune(engine, scale.bind({x, 2.0}));
  scale(engine, {x, 2.0, y});
  to.download(std::as_writable_bytes(std::span(values)));
  std::cout << "the best of " << tuning.trials.size() << " gives " << values.back() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
