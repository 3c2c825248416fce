// An all-reduce of your own, from a group's shared memory and its barrier. Four threads are the ranks.
// Without a GPU, run it with SHAPEJIT_DEVICE=emulator.
#include <future>
#include <iostream>
#include <shapejit/shapejit.hpp>
#include <vector>

namespace {

constexpr int kRanks = 4, kCount = 4096;

// A block owns the same elements on every rank, so it needs to meet only its own counterparts.
constexpr const char* kSource = R"(
#include "shapejit/peers.cuh"

__global__ void all_reduce(float* data, shapejit::Peers peers) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
  for (int i = first; i < N; i += step) peers.shared<float>(peers.rank())[i] = data[i];
  const bool offered = peers.barrier();

  for (int i = first; i < N; i += step) {
    float sum = 0;
    for (int rank = 0; rank < R; ++rank) sum += peers.shared<float>(rank)[i];
    data[i] = sum;
  }
  // No rank may offer its next values while another still reads these.
  if (peers.barrier() && offered) return;
  for (int i = first; i < N; i += step) data[i] = shapejit::not_a_number();
})";

float sum_twice(shapejit::Engine& engine, shapejit::Group& group) {
  const auto all_reduce = engine.compile<void(float*, shapejit::Peers)>(
      {.source = kSource, .entry = "all_reduce", .constants = {{"N", kCount}, {"R", group.size()}}});
  const shapejit::OwnedStream stream(engine);
  std::vector values(kCount, static_cast<float>(group.rank()));
  const shapejit::Buffer data(engine, kCount * sizeof(float));
  data.upload(std::as_bytes(std::span(values)), stream);

  const shapejit::Launch launch{.grid = std::min(group.max_blocks(), 16U), .block = 256, .stream = stream};
  group.launch(all_reduce, launch, data.data<float>(), group.peers());
  group.launch(all_reduce, launch, data.data<float>(), group.peers());
  engine.check(stream);

  data.download(std::as_writable_bytes(std::span(values)), stream);
  return values.back();
}

}  // namespace

int main() try {
  shapejit::Engine engine;
  auto groups = shapejit::Group::threads(engine, kRanks, {.shared_bytes = kCount * sizeof(float)});
  std::vector<std::future<float>> ranks;
  ranks.reserve(groups.size());
  for (shapejit::Group& group : groups)
    ranks.push_back(std::async(std::launch::async, sum_twice, std::ref(engine), std::ref(group)));
  for (auto& rank : ranks) std::cout << "the sum is " << rank.get() << '\n';  // (0 + 1 + 2 + 3) * 4
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
