// Calls the RMSNorm of rms_norm.py by its name, from a bundle, with neither Python nor a compiler:
//
//   SHAPEJIT_TRACE=shapes.jsonl python rms_norm.py
//   shapejit precompile shapes.jsonl -o bundle
//   example_from_bundle bundle
#include <iostream>
#include <shapejit/shapejit.hpp>
#include <vector>

int main(int argc, char** argv) try {
  constexpr std::int64_t kRows = 3, kWidth = 1024;
  shapejit::Engine engine({.bundles = std::vector<std::string>(argv + 1, argv + argc), .jit = shapejit::Jit::off});
  const shapejit::AnyOperator rms_norm = engine.op("my.rms_norm");

  std::vector values(kRows * kWidth, -4.0F);
  const shapejit::Buffer x(engine, values.size() * sizeof(float)), y(engine, x.bytes()), w(engine, x.bytes() / kRows);
  x.upload(std::as_bytes(std::span(values)));
  const std::vector weights(kWidth, 2.0F);
  w.upload(std::as_bytes(std::span(weights)));

  constexpr auto kType = shapejit::DType::f32;
  rms_norm(engine,
           {x.tensor(kType, {kRows, kWidth}), w.tensor(kType, {kWidth}), 1e-6, y.tensor(kType, {kRows, kWidth})});
  y.download(std::as_writable_bytes(std::span(values)));
  std::cout << "the last value is " << values.back() << ", after " << engine.stats().compiles << " compiles\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
