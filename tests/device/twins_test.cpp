// Each emulated instruction must do what the real one does: both are held to the same expected values.
#include <cmath>

#include "common/emulator/half.hpp"
#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {
namespace {

using Twins = OnBoth;
SHAPEJIT_ON_BOTH(Twins);

// Runs `kernel(const float* in, float* out)`.
Array run(Engine& engine, const std::string& source, const Launch& launch, const Array& in, std::int64_t outputs,
          DType dtype = DType::f32) {
  const Placed input(engine, in);
  const Placed output(engine, DType::f32, {outputs});
  const auto kernel =
      engine.compile<void(void*, void*)>({.source = source, .entry = "kernel", .constants = {{"T", dtype}}});
  kernel(launch, input.tensor().data(), output.tensor().data());
  return output.read();
}

TEST_P(Twins, HalfTypesRoundToNearestEven) {
  // Every 16-bit pattern, and the f32 values halfway to the next one and just to either side.
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const auto value_of = dtype == DType::bf16 ? emulator::from_bf16 : emulator::from_f16;
    const std::uint16_t infinity = dtype == DType::bf16 ? 0x7f80 : 0x7c00;
    std::vector<std::pair<float, float>> cases{
        {65520.0F, dtype == DType::f16 ? INFINITY : 65536.0F}, {-INFINITY, -INFINITY}, {NAN, NAN}};
    for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
      const float low = value_of(bits);
      const float high = value_of(static_cast<std::uint16_t>(bits + 1));
      const float middle = low + (high - low) / 2;
      cases.insert(cases.end(), {{-middle, bits % 2 == 0 ? -low : -high},
                                 {std::nextafter(middle, 0.0F), low},
                                 {std::nextafter(middle, high), high}});
    }
    Array in(DType::f32, {std::ssize(cases)});
    for (std::size_t i = 0; i < cases.size(); ++i) in.set(static_cast<std::int64_t>(i), cases[i].first);
    const Array out = run(engine,
                          "__global__ void kernel(const float* in, float* out) { for (int i = threadIdx.x; i < " +
                              std::to_string(cases.size()) + "; i += 32) out[i] = float(T(in[i])); }",
                          {.block = 32}, in, in.elements(), dtype);
    for (std::size_t i = 0; i < cases.size(); ++i) {
      const double got = out.get(static_cast<std::int64_t>(i));
      if (got != cases[i].second && !(std::isnan(got) && std::isnan(cases[i].second)))
        FAIL() << to_string(dtype) << " of " << cases[i].first << " is " << got;
    }
  }
}

TEST_P(Twins, MmaFollowsTheDocumentedFragments) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    Array in(dtype, {24, 16});  // a, then the transpose of b
    for (std::int64_t i = 0; i < in.elements(); ++i) in.set(i, static_cast<double>(i * i % 23 - 11));
    const Array out = run(engine, R"(
      #include "shapejit/common/mma.cuh"
      __global__ void kernel(const unsigned* in, float* out) {
        const int row = threadIdx.x / 4, pair = threadIdx.x % 4;
        const unsigned* a = in + row * 8 + pair;
        float sum[4] = {1, 1, 1, 1};
        shapejit::mma_16x8x16<T>(sum, {a[0], a[64], a[4], a[68]}, {a[128], a[132]});
        for (int i = 0; i < 4; ++i) out[(row + i / 2 * 8) * 8 + pair * 2 + i % 2] = sum[i];
      })",
                          {.block = 32}, in, 16L * 8, dtype);
    for (std::int64_t i = 0; i < out.elements(); ++i) {
      double sum = 1;
      for (std::int64_t k = 0; k < 16; ++k) sum += in.get(i / 8 * 16 + k) * in.get((16 + i % 8) * 16 + k);
      EXPECT_EQ(out.get(i), sum) << i;
    }
  }
}

TEST_P(Twins, PacksBitsAndAnglesAgree) {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    Array in(DType::f32, {4});
    // The product of the first two needs rounding in either type.
    for (const auto& [i, value] : {std::pair(0, 1.0234375), {1, 3.046875}, {2, -0.25}, {3, 0.125}}) in.set(i, value);
    const Array out = run(engine, R"(
      #include "shapejit/common/pack.cuh"
      __global__ void kernel(const float* in, float* out) {
        const auto product = shapejit::pack_of<T>({in[0], in[2]}) * shapejit::pack_of<T>({in[1], in[3]});
        out[0] = product[0];
        out[1] = product[1];
        const unsigned one = in[3] * 8;
        out[2] = __brev(0x12340000 * one);
        out[3] = __byte_perm(0x00030201 * one, 0x07060504, 0x3610);
        sincospif(in[2], out + 4, out + 5);
        __sincosf(in[3], out + 6, out + 7);
      })",
                          {.block = 1}, in, 8, dtype);
    Array rounded(dtype, {1});
    rounded.set(0, in.get(0) * in.get(1));
    const std::array<double, 8> expected{rounded.get(0),  -0.03125,       0x2c48,          0x060201,
                                         -std::sqrt(0.5), std::sqrt(0.5), std::sin(0.125), std::cos(0.125)};
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_NEAR(out.get(static_cast<std::int64_t>(i)), expected.at(i), 5e-7) << i;
  }
}

TEST_P(Twins, AnUnwantedLoadGivesZeroAndTouchesNothing) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    Array in(dtype, {2});
    in.set(0, 3);
    in.set(1, -5);
    const Array out = run(engine, R"(
      #include "shapejit/common/memory.cuh"
      __global__ void kernel(const T* in, float* out) {
        const bool wanted = threadIdx.x < 2;
        const auto address = wanted ? reinterpret_cast<shapejit::u64>(in + threadIdx.x) : 0;
        out[threadIdx.x] = float(shapejit::load_if<T>(wanted, address)) + 1;
      })",
                          {.block = 3}, in, 3, dtype);
    EXPECT_THAT((std::array{out.get(0), out.get(1), out.get(2)}), ::testing::ElementsAre(4, -4, 1));
  }
}

TEST_P(Twins, ALoadThatFetchesItsLineGivesEightBytes) {
  Array in(DType::f32, {4});
  for (int i = 0; i < 4; ++i) in.set(i, i + 1);
  const Array out = run(engine, R"(
    #include "shapejit/common/memory.cuh"
    __global__ void kernel(const float* in, float* out) {
      *reinterpret_cast<shapejit::u64*>(out) = shapejit::load_with_line(in + 2);
    })",
                        {}, in, 2);
  EXPECT_THAT((std::array{out.get(0), out.get(1)}), ::testing::ElementsAre(3, 4));
}

TEST_P(Twins, HintsChangeNoValueAndADiscardTouchesOnlyItsLine) {
  Array in(DType::f32, {6});
  for (std::int64_t i = 0; i < 6; ++i) in.set(i, static_cast<double>(i + 1));
  const Array out = run(engine, R"(
    #include "shapejit/common/memory.cuh"
    using namespace shapejit;
    __global__ void kernel(const u64* in, u64* out) {
      u64* line = out + 16 - reinterpret_cast<u64>(out) / 8 % 16;
      const Chunk chunk = load_for_good(reinterpret_cast<const Chunk*>(in));
      store_whole<Reuse::once>(reinterpret_cast<Chunk*>(line - 2), chunk);
      store_whole<Reuse::never>(reinterpret_cast<Chunk*>(line + 16), chunk);
      store_whole<Reuse::once>(line + 18, load_for_good(in + 2));
      store_whole<Reuse::never>(line + 19, load_for_good(in + 2));
      discard_line(line);
      __threadfence();
      for (int i = 0; i < 6; ++i) out[40 + i] = const_cast<volatile u64*>(line)[i < 2 ? i - 2 : i + 14];
    })",
                        {}, in, 92);
  const std::array expected{1, 2, 3, 4, 1, 2, 3, 4, 5, 6, 5, 6};
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(out.get(80 + static_cast<std::int64_t>(i)), expected[i]);
}

TEST_P(Twins, SumsAndMaximaAgree) {
  Array in(DType::f32, {3});
  for (const auto& [i, value] : {std::pair<int, double>(0, 1), {1, -2}, {2, NAN}}) in.set(i, value);
  const Array out = run(engine, R"(
    #include "shapejit/common/reduce.cuh"
    using namespace shapejit;
    __global__ void kernel(const float* in, float* out) {
      const u32 one = in[0];
      const u32 sum = add_across_warp(threadIdx.x);
      const u32 largest = largest_across_warp((threadIdx.x ^ 5) << 27);
      const u32 any = or_across_warp(1U << threadIdx.x % 5 * 2);
      if (threadIdx.x != 7) return;
      out[0] = sum;
      out[1] = largest >> 27;
      out[2] = smaller_halves(0x00039000 * one, 0x90000002);
      out[3] = add_halves(5, 0xf000f001 * one);
      out[4] = larger_or_nan(in[1], in[0]);
      out[5] = bit_cast<u32>(larger_or_nan(in[0], in[2])) >> 8;
      out[6] = bit_cast<u32>(larger_or_nan(-in[2], in[0])) >> 8;
      out[7] = any;
    })",
                        {.block = 32}, in, 8);
  const std::array<double, 8> expected{496, 31, 0x30002, 0x1e006, 1, 0x7fffff, 0x7fffff, 0x155};
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_EQ(out.get(static_cast<std::int64_t>(i)), expected.at(i)) << i;
}

TEST_P(Twins, ShufflesVotesAndAtomicsAgree) {
  constexpr int kThreads = 64;
  const Array out = run(engine, R"(
    __global__ void kernel(const float*, float* all) {
      __shared__ int total;
      const int id = threadIdx.y * 16 + threadIdx.x;
      float* out = all + id * 9;
      if (id == 0) total = 0;
      out[0] = __syncthreads_count(id % 3 == 0);
      out[1] = __shfl_sync(~0u, id, 11, 8);
      out[2] = __shfl_xor_sync(~0u, id, 5);
      out[3] = __shfl_down_sync(~0u, id, 3, 16);
      out[4] = __shfl_up_sync(~0u, id, 3, 16);
      out[5] = __ballot_sync(~0u, id % 32 < 4 + id / 32);
      out[6] = id % 2 == 0 ? __shfl_xor_sync(0x55555555u, id, 2) : __all_sync(0xaaaaaaaau, id < 63);
      atomicAdd(&total, id);
      out[7] = __syncthreads_or(id == 40) + 2 * __syncthreads_and(id != 40);
      out[8] = total;
    })",
                        {.block = {16, 4}}, Array(DType::f32, {1}), 9L * kThreads);
  for (int id = 0; id < kThreads; ++id) {
    const int odd_vote = id < 32 ? 1 : 0;
    const std::array expected{22,
                              id / 8 * 8 + 3,
                              id ^ 5,
                              id % 16 < 13 ? id + 3 : id,
                              id % 16 >= 3 ? id - 3 : id,
                              id < 32 ? 15 : 31,
                              id % 2 == 0 ? id ^ 2 : odd_vote,
                              1,
                              2016};
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_EQ(out.get(9L * id + static_cast<int>(i)), expected[i]) << "thread " << id << ", " << i;
  }
}

using Emulator = OnEmulator;

TEST_F(Emulator, ExposesAMissingBarrierInEitherDirection) {
  for (const char* neighbour : {"threadIdx.x / 2", "(threadIdx.x + 64) / 2"}) {
    const Array out = run(engine,
                          std::string(R"(
      __global__ void kernel(const float*, float* out) {
        __shared__ float values[64];
        values[threadIdx.x] = 1;
        out[blockIdx.x * 64 + threadIdx.x] = values[)") +
                              neighbour + "]; }",
                          {.grid = 2, .block = 64}, Array(DType::f32, {1}), 128);
    EXPECT_TRUE(std::isnan(out.get(20) + out.get(84))) << neighbour;
  }
}

TEST_F(Emulator, ReportsThreadsThatWaitAtDifferentBarriers) {
  const std::string source =
      "__global__ void kernel(float*, float*) { if (threadIdx.x == 0) __syncwarp(); else __syncthreads(); }";
  EXPECT_THAT(error_of(ErrorKind::device, [&] { run(engine, source, {.block = 32}, Array(DType::f32, {1}), 1); }),
              HasSubstr("different barriers"));
}

TEST_F(Emulator, LetsBlocksWaitForEachOther) {
  const Array out = run(engine, R"(
    #include "shapejit/common/order.cuh"
    __global__ void kernel(shapejit::u64* arrived, float* out) {
      shapejit::add_relaxed(arrived, 1);
      while (shapejit::load_acquire(arrived) < gridDim.x * blockDim.x) shapejit::spin();
      if (blockIdx.x + threadIdx.x == 0) *out = *arrived;
    })",
                        {.grid = 4, .block = 40}, Array(DType::i64, {1}), 1);
  EXPECT_EQ(out.get(0), 160);
}

TEST_F(Emulator, SaysWhatItLacks) {
  const std::string source = "__global__ void kernel(float*, float*) {}";
  const Array one(DType::f32, {1});
  EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { run(engine, source, {.grid = 2, .cluster = 2}, one, 1); }),
              HasSubstr("no clusters"));
  const ScopedVariable compiler("SHAPEJIT_CXX", "no-such-compiler");
  Engine cold = cold_engine();
  EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { run(cold, source, {}, one, 1); }), HasSubstr("install g++"));
}

}  // namespace
}  // namespace shapejit::testing
