// A program with its own spdlog and its own allocator, which takes over the library's logging and workspace.
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <iostream>
#include <shapejit/shapejit.hpp>
#include <sstream>

namespace {

void expect(bool holds, const std::string& claim) {
  if (!holds) throw std::runtime_error("it is not true that " + claim);
}

shapejit::Buffer filled(shapejit::Engine& engine, std::size_t count, float value) {
  const std::vector values(count, value);
  shapejit::Buffer buffer(engine, count * sizeof(float));
  buffer.upload(std::as_bytes(std::span(values)));
  return buffer;
}

float first_product(shapejit::Engine& engine, std::int64_t weight_columns) {
  using shapejit::DType;
  const auto x = filled(engine, 4 * 12 * 32, 2.0F), weight = filled(engine, 56 * 128, 0.5F);
  const auto y = filled(engine, 12 * 56, 0.0F);
  shapejit::gather_linear(engine, {.x = x.tensor(DType::f32, {4, 12, 32}),
                                   .weight = weight.tensor(DType::f32, {56, weight_columns}),
                                   .out = y.tensor(DType::f32, {12, 56})});
  float value = 0;
  y.download(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

}  // namespace

int main() try {
  // The same name as the library's own logger.
  std::ostringstream lines;
  const auto log = spdlog::synchronous_factory::create<spdlog::sinks::ostream_sink_mt>("shapejit", lines);
  spdlog::set_default_logger(log);
  spdlog::set_pattern("host %l %v");
  spdlog::set_level(spdlog::level::trace);
  shapejit::set_log_handler([](shapejit::LogLevel level, std::string_view message) {
    spdlog::log(level == shapejit::LogLevel::warning ? spdlog::level::warn : spdlog::level::info, message);
  });

  int allocations = 0;
  const auto allocate = [&allocations](std::size_t bytes, shapejit::Device, shapejit::Stream) {
    ++allocations;
    constexpr std::align_val_t kAlignment{256};
    return std::shared_ptr<void>(::operator new(bytes, kAlignment),
                                 [](void* at) { ::operator delete(at, kAlignment); });
  };
  shapejit::Engine engine(
      {.device = shapejit::Backend::emulator, .log = "info", .allocator = allocate, .plan = "library"});

  expect(first_product(engine, 128) == 128.0F, "the product is right");
  expect(allocations > 0, "workspace came from the host");
  expect(lines.str().starts_with("host I ") && lines.str().find("gather_linear") != std::string::npos,
         "the compile is in the host's log, which has: " + lines.str());
  expect(log->level() == spdlog::level::trace && spdlog::get("shapejit") == log, "the host's logger is as it was");
  try {
    first_product(engine, 120);
    expect(false, "a wrong weight is refused");
  } catch (const shapejit::Error& error) {
    expect(error.kind() == shapejit::ErrorKind::argument, "an error keeps its kind outside the library");
  }
  shapejit::set_log_handler({});
  std::cout << "shapejit " << shapejit::version() << " works beside spdlog " << SPDLOG_VERSION << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
