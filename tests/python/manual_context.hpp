// The names that the manual's C++ fragments take for granted, and the means to check what they did.
#pragma once

#include <array>
#include <cstdint>
#include <shapejit/shapejit.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#define REQUIRE(condition) \
  if (!(condition)) throw std::logic_error("after the example, this is false: " #condition)

// The host program's log and allocator. They only count, since nothing reads their memory.
inline int messages = 0, allocations = 0, frees = 0;
inline void my_log(shapejit::LogLevel /*level*/, std::string_view /*message*/) { ++messages; }
inline void* my_allocate(std::size_t /*bytes*/, shapejit::Stream /*stream*/) { return &++allocations; }
inline void my_free(void* /*at*/, shapejit::Stream /*stream*/) { ++frees; }

struct Context {
  using DType = shapejit::DType;

  shapejit::Engine engine;
  shapejit::OwnedStream stream{engine};

  template <class T>
  shapejit::Buffer holding(const std::vector<T>& values) {
    shapejit::Buffer buffer(engine, values.size() * sizeof(T));
    buffer.upload(std::as_bytes(std::span(values)), stream);
    return buffer;
  }

  template <class T>
  T first(const shapejit::Buffer& buffer) {
    T value{};
    engine.check(stream);
    buffer.download(std::as_writable_bytes(std::span(&value, 1)), stream);
    return value;
  }

  // gather_linear: a sum of 128 ones, and a bias of one.
  shapejit::Buffer ones = holding(std::vector(56 * 128, 1.0F)), y_memory = holding(std::vector(12 * 56, 0.0F));
  shapejit::Tensor x = ones.tensor(DType::f32, {4, 12, 32}), weight = ones.tensor(DType::f32, {56, 128}),
                   bias = ones.tensor(DType::f32, {56}), y = y_memory.tensor(DType::f32, {12, 56});

  // rope_index: an image of four tokens, which take two positions.
  shapejit::Buffer ids_memory = holding<std::int64_t>({151652, 151655, 151655, 151655, 151655, 7}),
                   grids_memory = holding<std::int64_t>({1, 4, 4}),
                   positions_memory = holding(std::vector<std::int64_t>(3 * 6)),
                   deltas_memory = holding<std::int64_t>({0});
  shapejit::Tensor ids = ids_memory.tensor(DType::i64, {1, 6}), grids = grids_memory.tensor(DType::i64, {1, 3}),
                   positions = positions_memory.tensor(DType::i64, {3, 1, 6}),
                   deltas = deltas_memory.tensor(DType::i64, {1, 1});

  // Templates: 4,096 ones, and a kernel that scales them.
  shapejit::Buffer data_memory = holding(std::vector(4096, 1.0F));
  float* data = data_memory.data<float>();
  std::string text = R"(
__global__ void scale(float* data, float factor) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < N) data[i] *= factor;
})";
  shapejit::KernelSpec scaling(int count) const {
    return {.source = text, .entry = "scale", .constants = {{"N", count}}};
  }
  shapejit::KernelSpec spec = scaling(4096);
  shapejit::Kernel<void(float*, float)> any_size_scale = engine.compile<void(float*, float)>(scaling(1 << 30));

  std::function<void(shapejit::Stream)> queue_with(unsigned threads) {
    return [=, this](shapejit::Stream on) {
      any_size_scale({.grid = 4096 / threads, .block = threads, .stream = on}, data, 1.0F);
    };
  }
  std::function<void(shapejit::Stream)> queue_narrow = queue_with(64), queue_wide = queue_with(256);
  std::function<bool()> is_right = [this] { return first<float>(data_memory) == 1; };

  // Groups: one rank, whose kernel stores 2 once it has passed the barrier.
  shapejit::Group group = shapejit::Group::threads(engine, 1).front();
  shapejit::Kernel<void(float*, shapejit::Peers)> kernel =
      engine.compile<void(float*, shapejit::Peers)>({.source = R"(
#include "shapejit/peers.cuh"
__global__ void meet(float* data, shapejit::Peers peers) {
  if (peers.barrier() && blockIdx.x + threadIdx.x == 0) data[0] = 2;
})",
                                                     .entry = "meet"});

  bool logs_a_compile(shapejit::Engine& made) const {
    const int before = messages;
    made.compile<void(float*, float)>(scaling(1));
    return messages > before;
  }

  bool uses_my_allocator(const shapejit::Engine& made) const {
    made.options().allocator(256, made.current_device(), stream);
    return allocations == 1 && frees == 1;
  }
};
