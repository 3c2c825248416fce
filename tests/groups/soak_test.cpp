// Calls back to back, with nothing on the host between them. Each has new data, made on the device, and is compared
// there with the same call on one rank.
#include <deque>
#include <fstream>

#include "device/cuda/driver.hpp"
#include "groups/every_operator.hpp"

namespace shapejit::testing {
namespace {

constexpr const char* kSoakSource = R"(
#include "shapejit/common/order.cuh"
using namespace shapejit;

// Small whole numbers, whose sums are exact. One thread then dawdles.
__global__ void fill(float* data, int count, u32 seed, u32 delay_ns) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    u32 mixed = (seed * 0x9e3779b9U + i) * 0x85ebca6bU;
    mixed = (mixed ^ mixed >> 15) * 0xc2b2ae35U;
    data[i] = static_cast<int>(mixed >> 30) - 1;
  }
  if (blockIdx.x + threadIdx.x != 0) return;
  for (const u64 start = nanoseconds(); nanoseconds() - start < delay_ns;) spin();
}

__global__ void compare(int* tally, const float* got, const float* expected, int count) {
  int wrong = 0, nonzero = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    wrong |= !(got[i] - expected[i] < 0.05F && expected[i] - got[i] < 0.05F);
    nonzero |= got[i] != 0;
  }
  wrong = __syncthreads_or(wrong);
  nonzero = __syncthreads_or(nonzero);
  if (threadIdx.x == 0) tally[wrong ? 0 : nonzero ? 1 : 2] += 1;
})";

constexpr int kSoakRanks = 4;
constexpr int kSoakFloats = 1 << 16;

class SoakRank {
 public:
  SoakRank(Engine& engine, Group& group)
      : engine_(engine),
        group_(group),
        fill_(engine.compile<void(float*, int, unsigned, unsigned)>({.source = kSoakSource, .entry = "fill"})),
        compare_(
            engine.compile<void(int*, const float*, const float*, int)>({.source = kSoakSource, .entry = "compare"})),
        delays_(static_cast<std::uint64_t>(group.rank())) {
    tally_.upload(std::array<std::byte, 3 * sizeof(int)>{}, stream_);
    for (std::int64_t i = 0; i < 64; ++i) frames_.set(i, static_cast<double>(i * 7 % 11));
    last_occluded_.upload(frames_.bytes(), stream_);
  }

  void run(int calls) {
    for (int call = 0; call < calls; ++call) {
      const std::uint64_t choice = shapes_() % 4;
      choice == 0 ? linear() : choice == 1 ? masks() : convolution(choice == 2);
    }
    engine_.check(stream_);
  }

  // Calls that were wrong, right, and right but all zeros.
  [[nodiscard]] std::array<int, 3> tally() const {
    std::array<int, 3> counts{};
    tally_.download(std::as_writable_bytes(std::span(counts)), stream_);
    return counts;
  }

 private:
  std::int64_t up_to(std::uint64_t most) { return static_cast<std::int64_t>(shapes_() % most) + 1; }

  [[nodiscard]] Tensor at(const Buffer& buffer, std::int64_t first, const Dims& sizes, const Dims& strides) const {
    return {buffer.data<float>() + first, DType::f32, sizes, strides, group_.device()};
  }
  [[nodiscard]] Tensor at(const Buffer& buffer, std::int64_t first, const Dims& sizes) const {
    return at(buffer, first, sizes, contiguous_strides(sizes));
  }

  void refill(std::int64_t count) {
    const auto delay_ns = static_cast<unsigned>(delays_() % 8 == 0 ? delays_() % 200'000 : 0);
    fill_({.grid = 4, .block = 128, .stream = stream_}, inputs_.data<float>(), static_cast<int>(count),
          static_cast<unsigned>(shapes_()), delay_ns);
  }

  void compare(std::int64_t first, std::int64_t count) {
    compare_({.block = 128, .stream = stream_}, tally_.data<int>(), got_.data<float>(), expected_.data<float>() + first,
             static_cast<int>(count));
  }

  // The larger batches take several pieces.
  void linear() {
    const std::int64_t batch = up_to(2) == 1 ? 12 : 200 + up_to(100);
    const std::int64_t shard = batch * 32;
    refill(kSoakRanks * shard + 56 * 128);
    const Tensor weight = at(inputs_, kSoakRanks * shard, {56, 128});
    gather_linear(engine_,
                  {.x = at(inputs_, group_.rank() * shard, {batch, 32}),
                   .weight = weight,
                   .out = at(got_, 0, {batch, 56}),
                   .group = &group_},
                  stream_);
    gather_linear(
        engine_, {.x = at(inputs_, 0, {kSoakRanks, batch, 32}), .weight = weight, .out = at(expected_, 0, {batch, 56})},
        stream_);
    compare(0, batch * 56);
  }

  void masks() {
    const Counts counts{up_to(9), up_to(9) - 1, up_to(2) - 1, up_to(40) - 1};
    const auto own = counts.begin() + group_.rank();
    const std::int64_t first = std::accumulate(counts.begin(), own, std::int64_t{0});
    const std::int64_t all = std::accumulate(own, counts.end(), first);
    refill(all * 60);
    SuppressMasks call{.masks = at(inputs_, first * 60, {*own, 6, 10}),
                       .num_obj_per_gpu = counts,
                       .last_occluded = last_occluded_.tensor(DType::i64, {all}),
                       .iou_threshold = 0.5F,
                       .out = at(got_, 0, {all, 6, 10}),
                       .suppressed = suppressed_.tensor(DType::boolean, {all}),
                       .group = &group_};
    suppress_masks(engine_, call, stream_);
    call.masks = at(inputs_, 0, {all, 6, 10});
    call.num_obj_per_gpu.reset();
    call.out = at(expected_, 0, {all, 6, 10});
    call.group = nullptr;
    suppress_masks(engine_, call, stream_);
    compare(0, all * 60);
  }

  void convolution(bool brief) {
    const std::int64_t channels = 4 * up_to(4);
    const std::int64_t each = 4 * (19 + up_to(45));
    const std::int64_t length = kSoakRanks * each;
    const std::int64_t taps = brief ? 7 : length;
    refill(3 * channels * length + 2 * taps);
    const auto convolve = [&](std::int64_t first, std::int64_t samples, const Buffer& out, Group* group) {
      const auto signal = [&](std::int64_t which) {
        return at(inputs_, which * channels * length + first, {1, channels, samples}, {0, length, 1});
      };
      hyena_conv(engine_,
                 {.x1 = signal(0),
                  .x2 = signal(1),
                  .v = signal(2),
                  .h = at(inputs_, 3 * channels * length, {2, taps}),
                  .num_groups = 2,
                  .group_dim = channels / 2,
                  .out = at(out, 0, {1, samples, channels}),
                  .group = group,
                  .zigzag = false},
                 stream_);
    };
    convolve(group_.rank() * each, each, got_, &group_);
    convolve(0, length, expected_, nullptr);
    compare(group_.rank() * each * channels, each * channels);
  }

  Engine& engine_;
  Group& group_;
  Kernel<void(float*, int, unsigned, unsigned)> fill_;
  Kernel<void(int*, const float*, const float*, int)> compare_;
  std::mt19937_64 shapes_{1}, delays_;
  OwnedStream stream_{engine_};
  Array frames_{DType::i64, {64}};
  Buffer inputs_{engine_, 4 * kSoakFloats}, got_{engine_, 4 * kSoakFloats}, expected_{engine_, 4 * kSoakFloats};
  Buffer last_occluded_{engine_, 8 * 64}, suppressed_{engine_, 64}, tally_{engine_, 3 * sizeof(int)};
};

struct Footprint {
  explicit Footprint(bool on_gpu) {
    std::ifstream("/proc/self/statm") >> host_bytes >> host_bytes;
    host_bytes *= 4096;
    if (!on_gpu) return;
    const detail::cuda::ScopedContext entered(detail::cuda::context_on(0));
    std::size_t total = 0;
    const auto ask = detail::cuda::driver().library.symbol<decltype(&cuMemGetInfo)>("cuMemGetInfo_v2");
    EXPECT_EQ(ask(&free_device_bytes, &total), CUDA_SUCCESS);
  }

  std::ptrdiff_t descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  std::size_t host_bytes = 0, free_device_bytes = 0;
};

// Run it alone: other processes' use of the GPU's memory would count.
using Soak = OnBoth;
SHAPEJIT_ON_BOTH(Soak);

TEST_P(Soak, MixedCallsAreAllRightAndNothingGrows) {
  const int settling = on_gpu() ? 5000 : 12;
  const int calls = on_gpu() ? 100'000 : 12;
  auto groups = Group::threads(engine, kSoakRanks, small_slots(2 * kSoakRanks));
  std::deque<SoakRank> ranks;
  for (Group& group : groups) ranks.emplace_back(engine, group);
  const auto run = [&](int count) {
    on_threads(engine, groups, [&](Group& group, Stream) { ranks[static_cast<std::size_t>(group.rank())].run(count); });
    return Footprint(on_gpu());
  };
  const Footprint before = run(settling);
  const Footprint after = run(calls);

  for (const SoakRank& rank : ranks) {
    EXPECT_EQ(rank.tally()[0], 0);
    EXPECT_EQ(rank.tally()[1], settling + calls);
  }
  EXPECT_EQ(after.descriptors, before.descriptors);
  if (!on_gpu()) return;  // so few calls still compile
  EXPECT_GE(after.free_device_bytes, before.free_device_bytes);
  EXPECT_LT(after.host_bytes, before.host_bytes + (4 << 20));
  std::cout << "host memory went from " << before.host_bytes << " to " << after.host_bytes << " bytes\n";
}

}  // namespace
}  // namespace shapejit::testing
