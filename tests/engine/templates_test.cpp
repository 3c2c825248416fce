// Users' own templates, through the public API.
#include <fstream>
#include <future>
#include <limits>

#include "device/cuda/driver.hpp"
#include "engine/engine_state.hpp"
#include "support/backends.hpp"
#include "support/placed.hpp"
#include "support/ranks.hpp"

namespace shapejit::testing {
namespace {

struct Templates : OnBoth {
  // What runs in the emulator must suit NVRTC too, which a machine without a GPU can tell.
  template <class Signature>
  Kernel<Signature> compile(const KernelSpec& spec) {
    if (!on_gpu()) engine.build(spec, "sm_80");
    return engine.compile<Signature>(spec);
  }
};
SHAPEJIT_ON_BOTH(Templates);

KernelSpec scale_spec(int count) {
  return {.source = R"(
    __global__ void scale(float* data, float factor) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < N) data[i] *= factor;
    })",
          .entry = "scale",
          .constants = {{"N", count}}};
}

Array counting(std::int64_t count, DType dtype = DType::f32) {
  Array array(dtype, {count});
  for (std::int64_t i = 0; i < count; ++i) array.set(i, static_cast<double>(i));
  return array;
}

template <class T>
T* pointer(const Placed& placed) {
  return static_cast<T*>(placed.tensor().data());
}

void expect_scale_works(Engine& engine) {
  const Placed data(engine, counting(100));
  engine.compile<void(float*, float)>(scale_spec(70))({.grid = 4, .block = 32}, pointer<float>(data), 2.0F);
  const Array result = data.read();
  EXPECT_EQ(result.get(69), 138);
  EXPECT_EQ(result.get(70), 70);
}

TEST_P(Templates, AreSpecialisedCachedAndLaunched) {
  const Options options{.cache_dir = fresh_folder(), .device = backend};
  Engine first(options);
  expect_scale_works(first);
  expect_scale_works(first);
  EXPECT_EQ(first.stats().compiles, 1U);
  Engine second(options);
  expect_scale_works(second);
  EXPECT_EQ(second.stats().compiles, 0U);
  EXPECT_EQ(second.stats().disk_hits, 1U);
}

TEST_P(Templates, ConstantsKeepTheirTypesAndValues) {
  const auto kernel =
      engine.compile<void(double*)>({.source = R"(
        static_assert(sizeof(kSmall) == 4 && sizeof(kLeast) == 8 && sizeof(kTenth) == 4 && sizeof(Half) == 2 && kFlag);
        __global__ void constants(double* out) {
          const double values[] = {kSmall, double(kLeast), double(kMost), kTenth, kThird, kInfinite, kNan, float(Half(1.5f))};
          for (int i = 0; i < 8; ++i) out[i] = values[i];
        })",
                                     .entry = "constants",
                                     .constants = {{"kSmall", -7},
                                                   {"kLeast", std::numeric_limits<std::int64_t>::min()},
                                                   {"kMost", std::numeric_limits<std::uint64_t>::max()},
                                                   {"kTenth", 0.1F},
                                                   {"kThird", 1.0 / 3},
                                                   {"kInfinite", -std::numeric_limits<float>::infinity()},
                                                   {"kNan", std::numeric_limits<float>::quiet_NaN()},
                                                   {"kFlag", true},
                                                   {"Half", DType::bf16}}});
  const Placed out(engine, DType::f64, {8});
  kernel({}, pointer<double>(out));
  const Array got = out.read();
  const std::array<double, 8> expected{
      -7, -0x1p63, 0x1p64, 0.1F, 1.0 / 3, -std::numeric_limits<double>::infinity(), std::nan(""), 1.5};
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_THAT(got.get(static_cast<std::int64_t>(i)), ::testing::NanSensitiveDoubleEq(expected[i]));
}

TEST_P(Templates, TakeHeadersPathsOptionsTemplateIdsAndStructs) {
  struct Terms {
    char small;
    double large;
  };
  const auto folder = fresh_folder();
  std::ofstream(folder / "on_disk.h") << "constexpr int kFromDisk = 20;";
  const auto kernel =
      engine.compile<void(float*, Terms)>({.source = R"(
        #include "in/memory.h"
        #include <on_disk.h>
        struct Terms { char small; double large; };
        namespace ns { template <class T, int Extra> __global__ void sum(T* __restrict__ out, Terms terms) {
          *out = kFromMemory + kFromDisk + FROM_OPTION + Extra + terms.small + terms.large;
        } })",
                                           .entry = "ns::sum<float, kExtra>",
                                           .constants = {{"kExtra", 4000}},
                                           .headers = {{"in/memory.h", "constexpr int kFromMemory = 1;"}},
                                           .include_paths = {folder},
                                           .options = {"-DFROM_OPTION=300", "--use_fast_math"}});
  const Placed out(engine, DType::f32, {1});
  kernel({}, pointer<float>(out), {.small = 5, .large = 50000});
  EXPECT_EQ(out.read().get(0), 54326);
}

TEST_P(Templates, UseLargeSharedMemoryAndDependentLaunch) {
  constexpr std::size_t kBytes = 96 << 10;
  const auto kernel = compile<void(float*)>({.source = R"(
        #include "shapejit/common/order.cuh"
        __global__ void reverse(float* data) {
          extern __shared__ __align__(16) float far[];
          shapejit::wait_for_predecessor();
          far[threadIdx.x * 384] = data[threadIdx.x];
          __syncthreads();
          data[threadIdx.x] = far[(63 - threadIdx.x) * 384];
        })",
                                             .entry = "reverse"});
  const Placed data(engine, counting(64));
  for (int i = 0; i < 3; ++i) kernel({.block = 64, .shared_bytes = kBytes, .dependent = true}, pointer<float>(data));
  EXPECT_EQ(data.read().get(1), 62);
  EXPECT_THAT(kernel.occupancy(64, kBytes), AllOf(::testing::Ge(1), ::testing::Le(2)));
  EXPECT_EQ(kernel.native_handle() != nullptr, on_gpu());
}

TEST_P(Templates, ACompileErrorHasTheUsersLineAndTheEngineGoesOn) {
  const KernelSpec broken{.source = "__global__ void broken() {\n\n  no_such_name = N;\n}",
                          .entry = "broken",
                          .constants = {{"N", 1}, {"T", DType::f16}}};
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(error_of(ErrorKind::compile, [&] { engine.compile<void()>(broken); }),
                AllOf(HasSubstr(on_gpu() ? "broken(3)" : "broken:3:"), HasSubstr("no_such_name")));
  }
  EXPECT_THAT(error_of(ErrorKind::compile, [&] { engine.compile<void()>({.source = "", .entry = "absent"}); }),
              HasSubstr("absent"));
  expect_scale_works(engine);
}

TEST_P(Templates, AWrongSignatureIsRefusedBeforeAnyLaunch) {
  const KernelSpec spec = scale_spec(70);
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { engine.compile<void(float*)>(spec); }),
              HasSubstr("takes 2 parameters"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { engine.compile<void(float*, int)>(spec); }),
              HasSubstr("parameter 2 is a 4-byte float, but the signature given to compile has a 4-byte integer"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { engine.compile<void(float*, double)>(spec); }),
              HasSubstr("8-byte float"));
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { engine.compile<void(const int*, float)>(spec); }),
              HasSubstr("a pointer to a 4-byte integer"));
  EXPECT_NO_THROW((engine.compile<void(void*, float)>(spec)));
}

TEST_P(Templates, AWrongGeometryIsExplained) {
  const auto scale = engine.compile<void(float*, float)>(scale_spec(70));
  const auto error_with = [&](const Launch& launch) {
    return error_of(ErrorKind::argument, [&] { scale(launch, nullptr, 1); });
  };
  EXPECT_THAT(error_with({.grid = {1, 65536}}), HasSubstr("the grid is (1, 65536, 1)"));
  EXPECT_THAT(error_with({.block = 2048}), HasSubstr("takes 1 to 1024 threads"));
  EXPECT_THAT(error_with({.shared_bytes = 1 << 20}), HasSubstr("1048576 bytes of dynamic shared memory"));
  EXPECT_THAT(error_with({.grid = 3, .cluster = 2}), HasSubstr("not a multiple of the cluster"));
  expect_scale_works(engine);
}

TEST_P(Templates, ManyThreadsShareOneCompile) {
  Engine cold = cold_engine();
  std::vector<std::future<void>> threads(8);
  for (auto& thread : threads) thread = std::async(std::launch::async, [&] { expect_scale_works(cold); });
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(cold.stats().compiles, 1U);
}

TEST_P(Templates, AKernelOutlivesItsEngine) {
  const auto scale = Engine(options_for(backend)).compile<void(float*, float)>(scale_spec(70));
  const Placed data(engine, counting(4));
  scale({.block = 4}, pointer<float>(data), 3.0F);
  EXPECT_EQ(data.read().get(3), 9);
}

KernelSpec cub_spec() {
  return {.source = R"(
    #include <cub/block/block_reduce.cuh>
    __global__ void total(float* data) {
      using Reduce = cub::BlockReduce<float, kThreads>;
      __shared__ Reduce::TempStorage storage;
      const float sum = Reduce(storage).Sum(data[threadIdx.x]);
      if (threadIdx.x == 0) data[0] = sum;
    })",
          .entry = "total",
          .constants = {{"kThreads", 128}}};
}

// Each block of a pair loads a tile with the copy engine, and stores its partner's tile.
KernelSpec cluster_spec() {
  return {.source = R"(
    struct alignas(128) Map { char opaque[128]; };
    __global__ void swap_tiles(const __grid_constant__ Map map, float* out) {
      __shared__ alignas(128) float tile[64];
      __shared__ unsigned long long arrived;
      const unsigned tile_at = __cvta_generic_to_shared(tile), arrived_at = __cvta_generic_to_shared(&arrived);
      if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(arrived_at) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" :: "r"(arrived_at) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                     :: "r"(tile_at), "l"(&map), "r"(blockIdx.x * 16), "r"(4), "r"(arrived_at) : "memory");
        unsigned done = 0;
        for (int tries = 0; tries < 100000 && !done; ++tries) {
          asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                       : "=r"(done) : "r"(arrived_at) : "memory");
        }
      }
      asm volatile("wgmma.fence.sync.aligned;");  // assembles for sm_90a alone
      asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
      const float* partner = static_cast<const float*>(__cluster_map_shared_rank(tile, __clusterRelativeBlockRank() ^ 1));
      if (threadIdx.x < 64) out[blockIdx.x * 64 + threadIdx.x] = partner[threadIdx.x];
      asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    })",
          .entry = "swap_tiles",
          .arch_specific = true};
}

TEST(TemplatesWithoutAGpu, CubAndClusterKernelsBuild) {
  Engine engine(options_for(Backend::cuda));
  EXPECT_GT(engine.build(cub_spec(), "sm_90").bytes, 0U);
  EXPECT_EQ(engine.build(cluster_spec(), "9.0").arch, "sm_90a");
  KernelSpec plain = cluster_spec();
  plain.arch_specific = false;
  EXPECT_THAT(error_of(ErrorKind::compile, [&] { engine.build(plain, "sm_90"); }), HasSubstr("wgmma"));
  EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { engine.build(plain, "sm_999"); }),
              HasSubstr("sm_999 cannot be built by NVRTC"));
}

TEST(TemplatesWithoutAGpu, AMissingDriverIsExplainedAndTheEngineGoesOn) {
  in_processes(1, [](int, const AllGather&) {
    const ScopedVariable hidden("CUDA_VISIBLE_DEVICES", "-1");
    Engine engine(options_for(Backend::cuda));
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_THAT(error_of(ErrorKind::unavailable, [&] { expect_scale_works(engine); }),
                  AllOf(HasSubstr("NVIDIA driver"), HasSubstr("SHAPEJIT_DEVICE=emulator")));
    }
    EXPECT_GT(engine.build(scale_spec(70), "sm_90").bytes, 0U);
  });
}

using TemplatesOnGpu = OnGpu;

TEST_F(TemplatesOnGpu, ACubinThatTheDriverRefusesIsExplainedWithBothVersions) {
  const detail::Binary binary{
      .name = "k", .symbol = "k", .compiler = "NVRTC 99.0", .parameters = {}, .image = std::string(4096, '\0')};
  EXPECT_THAT(
      error_of(ErrorKind::device, [&] { engine.state().context_state(Device::cuda()).context()->load(binary); }),
      AllOf(HasSubstr("NVRTC 99.0"), HasSubstr("a driver for CUDA 1"), HasSubstr("update the driver")));
}

TEST_F(TemplatesOnGpu, IncludeCub) {
  const Placed data(engine, counting(128));
  engine.compile<void(float*)>(cub_spec())({.block = 128}, pointer<float>(data));
  EXPECT_EQ(data.read().get(0), 127 * 64);
}

TEST_F(TemplatesOnGpu, UseATensorMapAndClusters) {
  if (engine.device_info().arch != "sm_90") GTEST_SKIP() << "needs sm_90";
  Array values = counting(8L * 32);
  values.reshape({8, 32});
  const Placed matrix(engine, values);
  const Placed out(engine, DType::f32, {2, 4, 16});
  engine.compile<void(TensorMap, float*)>(cluster_spec())(
      {.grid = 2, .block = 128, .cluster = 2}, make_tensor_map(engine, matrix, {4, 16}), pointer<float>(out));
  const Array got = out.read();
  for (std::int64_t i = 0; i < got.elements(); ++i)
    EXPECT_EQ(got.get(i), (4 + i % 64 / 16) * 32 + (1 - i / 64) * 16 + i % 16);
  EXPECT_THAT(error_of(ErrorKind::argument, [&] { make_tensor_map(engine, matrix, {4, 3}); }),
              HasSubstr("multiples of 16 bytes"));
}

TEST_F(TemplatesOnGpu, RunInTheCallersContextEvenAfterOneIsDestroyed) {
  const detail::SharedLibrary& library = detail::cuda::driver().library;
  const auto create = library.symbol<CUresult (*)(CUcontext*, unsigned, CUdevice)>("cuCtxCreate_v2");
  const auto destroy = library.symbol<CUresult (*)(CUcontext)>("cuCtxDestroy_v2");
  const void* in_primary = engine.compile<void(float*, float)>(scale_spec(70)).native_handle();
  for (int round = 0; round < 2; ++round) {
    CUcontext context = nullptr;
    ASSERT_EQ(create(&context, 0, 0), CUDA_SUCCESS);
    expect_scale_works(engine);
    EXPECT_NE(engine.compile<void(float*, float)>(scale_spec(70)).native_handle(), in_primary);
    ASSERT_EQ(destroy(context), CUDA_SUCCESS);
  }
  expect_scale_works(engine);
  EXPECT_EQ(engine.kernels().size(), 1U);
}

}  // namespace
}  // namespace shapejit::testing
