// What would stop a kernel on a GPU is an Error in the emulator, and the process goes on.
#include <sys/mman.h>

#include <csignal>
#include <future>

#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {
namespace {

class EmulatorFaults : public OnEmulator {
 protected:
  // The kernel is `k(float* y, int n)`.
  auto compiled(const std::string& source) {
    return engine.compile<void(void*, int)>({.source = source, .entry = "k"});
  }

  std::string failure_of(ErrorKind kind, const std::string& source, const Launch& launch = {}) {
    return error_of(kind, [&] { compiled(source)(launch, y.tensor().data(), 0); });
  }

  const Placed y{engine, DType::f32, {64}};
};

TEST_F(EmulatorFaults, NameTheKernelAndTheThreadAndLeaveTheEmulatorWorking) {
  const auto kernel = compiled(R"(extern __shared__ float dynamic[];
    __device__ int descend(int n) { volatile int frame[64]{n}; return n < 0 ? 0 : descend(n + 1) + frame[0]; }
    __global__ void k(float* y, int n) {
      __shared__ volatile float fixed[32];
      __syncthreads();
      if (blockIdx.x == 2 && threadIdx.x == 5 && threadIdx.y == 1) {
        if (n == 1) *reinterpret_cast<float*>(size_t(n) * 4096) = 1;
        if (n == 2) y[0] = 7 / (n - 2);
        if (n == 3) y[0] = descend(n);
        assert(n != 4);
        if (n == 5) __trap();
        if (n == 6) *reinterpret_cast<float4*>(y + 1) = float4{1, 2, 3, 4};
        if (n == 7) y[0] = dynamic[n + 300];
        if (n == 8) (fixed + 0)[n * 1000] = 1;
        if (n == 9) printf("%s", reinterpret_cast<char*>(size_t(n)));
        if (n == 10) atomicAdd(reinterpret_cast<double*>(y + 1), 1);
        if (n == 11) { const float2 pair = *reinterpret_cast<float2*>(y + 1); y[0] = pair.y; }
        atomicExch(y + 63, 1);
      }
      // The other blocks wait for that thread, and must give up with it.
      if (threadIdx.x == 0) while (atomicAdd(y + 63, 0) != 1) {}
      __syncthreads();
      y[1] = 42;
    })");
  const std::vector<std::string> causes{
      "made an illegal memory access: the address is 0x1000",
      "divided an integer by zero at k:8",
      "overflowed its stack",
      "failed the assertion `n != 4` at k:10",
      "called __trap at k:11",
      "needs a multiple of 16 bytes",
      "at byte 1228 of dynamic shared memory, of which the launch's shared_bytes gives 16",
      "beyond its __shared__ variables",
      "made an illegal memory access",
      "made a misaligned access at ",
      "needs a multiple of 8 bytes"};
  const Launch launch{.grid = 4, .block = {32, 2}, .shared_bytes = 16};
  for (int n = 1; n <= std::ssize(causes); ++n) {
    y.write(Array(DType::f32, {64}));
    EXPECT_THAT(error_of(ErrorKind::device, [&] { kernel(launch, y.tensor().data(), n); }),
                AllOf(HasSubstr("k: thread (5, 1, 0) of block (2, 0, 0) "), HasSubstr(causes[n - 1])));
    kernel(launch, y.tensor().data(), 0);
    EXPECT_EQ(y.read().get(1), 42);
  }
}

TEST_F(EmulatorFaults, UseUpNoStacks) {
  const auto kernel = compiled("__global__ void k(float* y, int n) { __syncthreads(); y[0] = 1 / n; }");
  // More threads are abandoned than Linux would map new stacks for.
  for (int i = 0; i < 80; ++i)
    EXPECT_THAT(error_of(ErrorKind::device, [&] { kernel({.block = 1024}, y.tensor().data(), 0); }),
                HasSubstr("by zero"));
}

TEST_F(EmulatorFaults, OfTheHostStillReachItsHandler) {
  const auto kernel = compiled(R"(__global__ void k(int* flags, int) {
    atomicExch(flags, 1);
    while (atomicAdd(flags + 1, 0) == 0) {}
  })");
  static void* page = nullptr;
  page = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction opening{}, before{}, after{};
  opening.sa_handler = [](int) { ::mprotect(page, 1, PROT_READ); };
  ::sigaction(SIGSEGV, &opening, &before);

  std::array<std::atomic<int>, 2> flags{};
  auto running = std::async(std::launch::async, [&] { kernel({}, flags.data(), 0); });
  while (flags[0] == 0) std::this_thread::yield();
  EXPECT_EQ(*static_cast<volatile char*>(page), 0);
  flags[1] = 1;
  running.get();

  ::sigaction(SIGSEGV, &before, &after);
  EXPECT_EQ(after.sa_handler, opening.sa_handler);
  ::munmap(page, 1);
}

TEST_F(EmulatorFaults, LaunchBoundsAreKept) {
  for (const char* source : {"template <int N> struct Of { static const int most = N; };\n"
                             "__global__ void __launch_bounds__(Of<8>::most * 4, 2) k(float* y, int) { y[0] = 1; }",
                             "__launch_bounds__(32) __global__ void k(float*, int);\n"
                             "__global__ void other() {} __global__ void k(float* y, int) { y[0] = 1; }"}) {
    y.write(Array(DType::f32, {64}));
    EXPECT_THAT(failure_of(ErrorKind::argument, source, {.block = {11, 3}}), HasSubstr("takes 1 to 32 threads"));
    EXPECT_EQ(y.read().get(0), 0);
    compiled(source)({.block = 32}, y.tensor().data(), 0);
    EXPECT_EQ(y.read().get(0), 1);
    EXPECT_THAT(failure_of(ErrorKind::argument, source, {.block = {32, 33}}), HasSubstr("(32, 33, 1)"));
  }
}

TEST_F(EmulatorFaults, SharedMemoryHasAGpusLimits) {
  const auto declaring = [](const std::string& bytes) {
    return "__global__ void other(float* y) { __shared__ float unreached[9999]; y[0] = unreached[int(y[1])]; }\n"
           "__global__ void k(float* y, int n) { __shared__ volatile char s[" +
           bytes + "]; s[n] = 1; y[0] = s[0]; }";
  };
  EXPECT_THAT(failure_of(ErrorKind::compile, declaring("49153")), HasSubstr("49153 bytes of static shared memory"));
  constexpr std::size_t kRest = (227 - 48) << 10;
  compiled(declaring("49152"))({.shared_bytes = kRest}, y.tensor().data(), 0);
  EXPECT_EQ(y.read().get(0), 1);
  EXPECT_THAT(failure_of(ErrorKind::argument, declaring("49152"), {.shared_bytes = kRest + 1}),
              HasSubstr("the limit is 183296"));
}

TEST_F(EmulatorFaults, NameWhatOnlyAGpuCanDo) {
  EXPECT_THAT(failure_of(ErrorKind::unavailable,
                         "#define LANE(x) asm(\"mov.u32 %0, \" \"%%laneid;\" : \"=r\"(x))\n"
                         "__global__ void k(float* y, int n) { LANE(n); y[0] = n; }"),
              AllOf(HasSubstr("inline PTX at k:2"), HasSubstr("mov.u32 %0, %%laneid;")));
  EXPECT_THAT(failure_of(ErrorKind::unavailable, R"(#include <cuda/std/barrier>
    __global__ void k(float*, int) { cuda::std::barrier<> both(2); both.arrive_and_wait(); })"),
              HasSubstr("waits in a barrier"));
  EXPECT_THAT(failure_of(ErrorKind::compile, "__global__ void k(float* y, int n) { y[0] = tex2D<float>(n, 0, 0); }"),
              HasSubstr("The emulator has no textures"));
  EXPECT_THAT(failure_of(ErrorKind::compile, R"(#include <mma.h>
    __global__ void k(float*, int) { nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum; })"),
              HasSubstr("The emulator has no wmma"));
  EXPECT_THAT(
      failure_of(ErrorKind::compile,
                 "#include <cub/cub.cuh>\n__global__ void k(float*, int) { cub::BlockRadixSort<int, 32, 1> sort; }"),
      HasSubstr("The emulator has no CUB beyond"));
}

TEST_F(EmulatorFaults, PtxWithAPlainBranchTakesThat) {
  compiled(R"(__global__ void k(float* y, int n) {
    #ifdef __CUDA_ARCH__
      asm("add.s32 %0, %0, 1;" : "+r"(n));
    #else
      n += 1;
    #endif
      y[0] = n;
    })")({}, y.tensor().data(), 4);
  EXPECT_EQ(y.read().get(0), 5);
}

TEST_F(EmulatorFaults, ATemplateMayPrintAndDefineWhatTheLibraryHas) {
  const auto kernel = compiled(R"(
    struct dim3 { int n; };
    float __expf(float) { return 2.5f; }
    __global__ void k(float*, int n) { printf("%d %.1f\n", dim3{n}.n, __expf(0)); })");
  ::testing::internal::CaptureStdout();
  kernel({.block = 2}, nullptr, 7);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "7 2.5\n7 2.5\n");
}

}  // namespace
}  // namespace shapejit::testing
