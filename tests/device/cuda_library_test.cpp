// CUDA's own functions and libraries give the same values in the emulator as on a GPU.
#include <cmath>

#include "core/text.hpp"
#include "support/backends.hpp"
#include "support/placed.hpp"

namespace shapejit::testing {
namespace {

// Two expressions, which every thread evaluates. They may use `id`, `lane`, and `one`, which no compiler can fold.
struct Claim {
  const char* got;
  const char* wanted;
  double tolerance = 0;  // relative
};

class CudaLibrary : public OnBoth {
 protected:
  void hold(const std::string& head, const std::string& setup, unsigned threads, const std::vector<Claim>& claims,
            std::size_t shared_bytes = 0) {
    std::string source = detail::text(R"({}
      __global__ void kernel(double* out, int one) {{
        const int id = threadIdx.x, lane = id % 32;
        out += id * {};
        {}
      )",
                                      head, 2 * claims.size(), setup);
    for (const Claim& claim : claims)
      source += detail::text("*out++ = double({}); *out++ = double({});\n", claim.got, claim.wanted);
    const Placed output(engine, DType::f64, {2 * std::ssize(claims) * threads});
    engine.compile<void(void*, int)>({.source = source + "}", .entry = "kernel"})(
        {.block = threads, .shared_bytes = shared_bytes}, output.tensor().data(), 1);
    const Array values = output.read();
    for (std::int64_t i = 0; i < std::ssize(claims); ++i) {
      const Claim& claim = claims[static_cast<std::size_t>(i)];
      for (std::int64_t id = 0; id < threads; ++id) {
        const std::int64_t at = 2 * (id * std::ssize(claims) + i);
        const double got = values.get(at), wanted = values.get(at + 1);
        if (got == wanted || std::abs(got - wanted) <= claim.tolerance * std::abs(wanted)) continue;
        ADD_FAILURE() << detail::text("{} is {} in thread {}, not {}", claim.got, got, id, wanted);
        break;
      }
    }
  }
};
SHAPEJIT_ON_BOTH(CudaLibrary);

TEST_P(CudaLibrary, MathWithOrWithoutTheStandardHeaders) {
  for (const char* head : {"",
                           "#include <math.h>\n#include <stdlib.h>\n#include <cuda_runtime.h>\n"
                           "__device__ float lerp(float a, float b, float t) { return a + (b - a) * t; }"}) {
    hold(head, "const float f = one, nan = __int_as_float(0x7fc00000 * one); const double d = one;", 1,
         {{"sqrt(2 * d)", "1.4142135623730951"},
          {"sizeof(sqrt(f)) + sizeof(pow(f, f)) + sizeof(abs(f)) + sizeof(erfinv(f))", "16"},
          {"abs(-2.5f * f) + abs(-3 * one) + abs(-5000000000LL * one)", "5000000005.5", 1e-7},
          {"pow(3 * f, 2) + fma(d, 2.0, 0.5) + ldexp(f, 3)", "19.5", 1e-6},
          {"max(nan, f) + max(f, nan) + min(nan, f) + min(f, nan)", "4"},
          {"isnan(nan) + 2 * isinf(f / 0) + 4 * isfinite(d) + 8 * signbit(f)", "7"},
          {"__expf(f) + __logf(2 * f) + __sinf(f) + __powf(2 * f, 3)", "12.2528999938", 1e-6},
          {"__fdividef(f, 4) + __fdividef(3e38f * f, 2e38f * f) + __saturatef(2 * f) + __saturatef(nan)", "1.25"},
          {"sinpi(3 * d) + cospif(2.5f * f)", "0"},
          {"sinpi(-1.25 * d)", "0.7071067811865476", 1e-15},
          {"erfinv(-0.25 * d)", "-0.2253120550121781", 1e-14},
          {"erfinvf(0.9375f * f)", "1.3171503349861307", 1e-6},
          {"normcdfinv(1e-100 * d)", "-21.273453560965322", 1e-14},
          {"normcdf(d)", "0.8413447460685429", 1e-14},
          {"erfcx(30 * d)", "0.018795888861416751", 1e-14},
          {"cyl_bessel_i0(2 * d) + cyl_bessel_i1(2 * d)", "3.870222156973396", 1e-14},
          {"norm3df(2 * f, 3, 6) + rhypot(3 * d, 4.0) + rcbrt(8 * d) + rsqrt(16 * d)", "7.95", 1e-6},
          {"__fadd_ru(f, 1e-10f) - __fadd_rd(f, 1e-10f)", "0x1p-23"},
          {"__ddiv_ru(d, 3) - __ddiv_rz(d, 3)", "0x1p-54"},
          {"__fmaf_rz(f, -1e-10f, 1)", "1 - 0x1p-24"},
          {"__float2int_rn(2.5f * f) + 10 * __float2int_ru(2.5f * f) + 100 * __float2int_rd(-2.5f * f)", "-268"},
          {"__float2int_rz(1e20f * f)", "2147483647"},
          {"__float2uint_rn(-5 * f) + __float2int_rn(nan)", "0"},
          {"__int2float_ru(16777217 * one) - __ll2float_rz(16777217LL * one)", "2"},
          {"__double2float_rd(0.1 * d) < __double2float_ru(0.1 * d)", "1"},
          {"__hiloint2double(__double2hiint(0.1 * d), __double2loint(0.1 * d))", "0.1"}});
  }
}

TEST_P(CudaLibrary, IntegersAndVectors) {
  hold("", "const unsigned u = one; const dim3 size = blockDim; const uint3 place = threadIdx; bool first;", 1,
       {{"__umulhi(0x80000000 * u, 6) + 10 * __mulhi(-one, 5) + __umul64hi(1ULL << 63, 200 * u)", "4294967389.0"},
        {"__mul24(0x1ffffff * one, 3)", "-3"},
        {"__clzll(one) + __ffsll(1LL * one << 40) + (__brevll(u) >> 60)", "112"},
        {"__hadd(0x7fffffff * one, 0x7ffffffd) - __rhadd(one, 2)", "0x7ffffffc"},
        {"__sad(-3 * one, 4, 1)", "8"},
        {"__funnelshift_l(0xf0000000 * u, 1, 36) + __funnelshift_rc(0, 5 * u, 40)", "36"},
        {"__fns(0xb4 * u, 3, 2) + 10 * __fns(0xb4 * u, 6, -3)", "25"},
        {"__dp4a(0x01ff0203 * one, 0x04050607, 1)", "33"},
        {"__dp2a_hi(0x00020003 * u, 0x04050607u, 0u)", "23"},
        {"__vaddus4(0xf0010203 * u, 0x20010101)", "0xff020304"},
        {"__vsubss2(0x80000005 * u, 0x00010007)", "0x8000fffe"},
        {"__vcmpgts4(0x80017f00 * u, 0)", "0x00ffff00"},
        {"__vavgu4(0xff010000 * u, 0xff020001)", "0xff020001"},
        {"__vsadu4(0x01020304 * u, 0x04030201)", "8"},
        {"__vimax3_s16x2(0x8000ffff * u, 0x0001fffe, 0x0002fffd)", "0x0002ffff"},
        {"__vibmin_s32(one, 2, &first) + __viaddmax_s32_relu(one, -9, -3)", "1"},
        {"first", "1"},
        {"size.x + size.z + place.y + dim3(7).y", "3"},
        {"sizeof(float3) + 100 * alignof(float3)", "412"},
        {"alignof(uchar4) + alignof(short4) + alignof(double2) + alignof(longlong2)", "44"},
        {"make_char4(1, -2, 3, 4).y + make_double2(1, 0.5).y + make_int3(1, 2, 3).z", "1.5"}});
}

TEST_P(CudaLibrary, AtomicsMatchesAndWarpReductions) {
  hold("", R"(
    __shared__ unsigned up, down, bits, turn;
    __shared__ double sum;
    __shared__ unsigned short narrow;
    if (id == 0) up = down = bits = turn = narrow = sum = 0;
    __syncthreads();
    atomicInc(&up, 9), atomicDec(&down, 9), atomicXor_block(&bits, id * id), atomicAdd(&sum, 0.5);
    atomicCAS(&narrow, (unsigned short)0, (unsigned short)7);
    if (id == 0 || id == 63) {  // in either order of the warps, one of them must wait
      while (atomicCAS(&turn, id == 0 ? 1 : 0, id == 0 ? 2 : 1) != (id == 0 ? 1 : 0)) {}
      while (atomicAdd(&turn, 0) != 2) {}
    }
    __syncthreads();
    unsigned squares = 0;
    for (int i = 0; i < 64; ++i) squares ^= i * i;
    int matched;)",
       64,
       {{"up + 10 * down", "64"},
        {"bits", "squares"},
        {"sum + narrow + turn", "41"},
        {"__match_any_sync(~0u, id % 4)", "0x11111111u << id % 4"},
        {"__match_all_sync(~0u, id < 40 ? 1.f : 2.f, &matched)", "id < 32 ? ~0u : 0"},
        {"matched", "id < 32"},
        {"__reduce_add_sync(~0u, lane - 16)", "-16"},
        {"__reduce_max_sync(lane < 8 ? 0xff : ~0xffu, -lane)", "lane < 8 ? 0 : -8"},
        {"__reduce_or_sync(~0u, 1u << lane / 2)", "0xffff"},
        {"__uni_sync(~0u, id > 40)", "id < 32"},
        {"__activemask() >> lane & 1", "1"}});
}

TEST_P(CudaLibrary, NarrowFloats) {
  hold("#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#include <cuda_fp8.h>", R"(
    const float f = one;
    const half h = 1.5f * f;
    const __nv_bfloat16 b = 1.5f * f;
    __shared__ __half2 pair;
    __shared__ __nv_bfloat16 total;
    if (id == 0) pair = __float2half2_rn(0), total = 0.f;
    __syncthreads();
    atomicAdd(&pair, __floats2half2_rn(1, 2)), atomicAdd(&total, b);
    __syncthreads();)",
       32,
       {{"float(h * h + h) + float(b / b - b)", "3.25"},
        {"float(__hfma(half(1 + f / 1024), half(1 - f / 1024), half(-f)))", "-0x1p-20"},
        {"float(__hfma(__nv_bfloat16(1.0625f * f), __nv_bfloat16(1.0625f), __nv_bfloat16(1e-30f)))", "1.1328125"},
        {"float(__hfma_sat(h, h, h)) + float(__hfma_relu(b, -b, b))", "1"},
        {"float(hexp(h)) + float(hsqrt(b))", "5.707", 2e-3},
        {"__high2float(h2floor(__floats2half2_rn(0, -1.5f * f)))", "-2"},
        {"__half2int_rn(half(2.5f * f)) + 10 * __bfloat162int_ru(b) + __half2ushort_rd(-h)", "22"},
        {"float(__int2bfloat16_ru(257 * one)) - float(__int2bfloat16_rz(257 * one))", "2"},
        {"__low2float(__shfl_xor_sync(~0u, __floats2half2_rn(id, 0), 1))", "id ^ 1"},
        {"__low2float(pair) + __high2float(pair) + float(total)", "144"},
        {"float(__nv_fp8_e4m3(1000 * f)) + float(__nv_fp8_e5m2(1.3f * f))", "449.25"}});
}

TEST_P(CudaLibrary, CooperativeGroups) {
  hold(R"(
    #include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cooperative_groups/scan.h>
    namespace cg = cooperative_groups;)",
       R"(
    const cg::thread_block block = cg::this_thread_block();
    const cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    const auto eight = cg::tiled_partition<8>(warp);
    const auto wide = cg::tiled_partition<64>(block);
    const auto thirds = cg::labeled_partition(warp, lane % 3);
    __shared__ int ids[128];
    ids[block.thread_rank()] = id;
    cg::sync(block);)",
       128,
       {{"ids[127 - id]", "127 - id"},
        {"block.size() + block.group_dim().x + cg::this_grid().thread_rank()", "256 + id"},
        {"warp.meta_group_rank() + 10 * warp.meta_group_size()", "id / 32 + 40"},
        {"eight.thread_rank() + 10 * eight.meta_group_rank()", "id % 8 + lane / 8 * 10"},
        {"eight.shfl(id, 3)", "id / 8 * 8 + 3"},
        {"eight.shfl_down(id, 2)", "id % 8 < 6 ? id + 2 : id"},
        {"eight.shfl_up(id, 2)", "id % 8 >= 2 ? id - 2 : id"},
        {"warp.shfl_xor(id, 17)", "id ^ 17"},
        {"eight.ballot(id % 4 == 1)", "0x22"},
        {"eight.any(id == 9) + 2 * eight.all(id != 20)", "(id / 8 == 1) + 2 * (id / 8 != 2)"},
        {"eight.match_any(id % 2)", "0x55 << id % 2"},
        {"cg::reduce(warp, float(lane), cg::plus<float>())", "496"},
        {"cg::reduce(eight, id, cg::greater<int>())", "id | 7"},
        {"cg::reduce(wide, id, cg::less<int>())", "id / 64 * 64"},
        {"cg::inclusive_scan(eight, one) + 10 * cg::exclusive_scan(warp, one)", "id % 8 + 1 + 10 * lane"},
        {"thirds.thread_rank() + 100 * thirds.size()", "lane / 3 + (lane % 3 == 2 ? 1000 : 1100)"},
        {"thirds.shfl(lane, 1)", "lane % 3 + 3"}});
}

TEST_P(CudaLibrary, AGridWaitsForAllItsBlocks) {
  const auto kernel = engine.compile<void(void*)>({.source = R"(
    #include <cooperative_groups.h>
    __global__ void kernel(float* values) {
      const auto grid = cooperative_groups::this_grid();
      float value = grid.thread_rank();
      for (int round = 0; round < 3; ++round) {
        values[grid.thread_rank()] = value;
        grid.sync();
        value = values[(grid.thread_rank() + 40) % grid.size()];
        grid.sync();
      }
      values[grid.thread_rank()] = value;
    })",
                                                   .entry = "kernel"});
  const Placed values(engine, DType::f32, {160});
  kernel({.grid = 4, .block = 40, .cooperative = true}, values.tensor().data());
  const Array result = values.read();
  for (int i = 0; i < 160; ++i) EXPECT_EQ(result.get(i), (i + 120) % 160);
  if (on_gpu()) return;  // whose context would be lost
  EXPECT_THAT(error_of(ErrorKind::device, [&] { kernel({.grid = 2}, values.tensor().data()); }),
              HasSubstr("needs a cooperative launch"));
}

TEST_P(CudaLibrary, CubReductionsAndScans) {
  hold(R"(
    #include <cub/block/block_load.cuh>
    #include <cub/block/block_reduce.cuh>
    #include <cub/block/block_scan.cuh>
    #include <cub/warp/warp_reduce.cuh>
    #include <cub/warp/warp_scan.cuh>
    struct Larger { __device__ int operator()(int a, int b) const { return a < b ? b : a; } };
    struct Carry { int sum; __device__ int operator()(int total) { return (sum += total) - total; } };)",
       R"(
    using Reduce = cub::BlockReduce<int, 96>;
    using Scan = cub::BlockScan<int, 96>;
    __shared__ Reduce::TempStorage reduce[3];
    __shared__ Scan::TempStorage scan[4];
    __shared__ cub::WarpReduce<int, 16>::TempStorage halves[6];
    __shared__ cub::WarpReduce<int>::TempStorage segments[3];
    __shared__ cub::WarpScan<int>::TempStorage warps[3];
    __shared__ int ids[96];
    ids[id] = id;
    int pair[2]{1, 2}, before[2], loaded[2], total, highest, carried, in_warp;
    const int sum = Reduce(reduce[0]).Sum(id), most = Reduce(reduce[1]).Reduce(id, cuda::maximum<>(), 50);
    const int pairs = Reduce(reduce[2]).Sum(pair), half = cub::WarpReduce<int, 16>(halves[id / 16]).Sum(lane);
    const int segment = cub::WarpReduce<int>(segments[id / 32]).HeadSegmentedSum(one, int(lane % 5 == 0));
    Scan(scan[0]).ExclusiveSum(pair, before, total);
    Scan(scan[1]).ExclusiveScan(id, highest, 40, Larger());
    Carry carry{1000};
    Scan(scan[2]).InclusiveSum(one, carried, carry);
    Scan(scan[3]).InclusiveSum(one, carried, carry);
    cub::WarpScan<int>(warps[id / 32]).InclusiveSum(lane, in_warp);
    cub::BlockLoad<int, 96, 2>().Load(ids, loaded, 91, -1);)",
       96,
       {{"id == 0 ? sum : 4560", "4560"},
        {"id == 0 ? most + pairs : 337", "337"},
        {"id % 16 == 0 ? half : 0", "lane == 0 ? 120 : lane == 16 ? 376 : 0"},
        {"lane % 5 == 0 ? segment : 5", "lane == 30 ? 2 : 5"},
        {"before[0] + 1000 * before[1]", "3003 * id + 1000"},
        {"total", "288"},
        {"highest", "id > 41 ? id - 1 : 40"},
        {"carried", "1097 + id"},
        {"in_warp", "lane * (lane + 1) / 2"},
        {"loaded[1]", "id < 45 ? 2 * id + 1 : -1"}});
}

TEST_P(CudaLibrary, EveryWayToDeclareSharedMemory) {
  hold(R"(
    extern __shared__ float floats[];
    extern __shared__ float floats[];
    namespace inner { extern __shared__ __align__(16) int rows[][4]; }
    #define DYNAMIC(type, name) extern __shared__ type name[]
    template <class T> struct View {
      __device__ operator T*() { DYNAMIC(unsigned char, bytes); return reinterpret_cast<T*>(bytes); }
    };
    __shared__ int outside;
    __device__ __forceinline__ int unreached(int x) { asm volatile("mov.u32 %0, %%laneid;" : "=r"(x)); return x; })",
       R"(
    __shared__ alignas(64) char aligned[3];
    extern volatile __shared__ float first[], second[];
    floats[id] = outside = aligned[1] = 3;
    asm volatile("" ::: "memory");
    __syncthreads();)",
       32,
       {{"static_cast<float*>(View<float>())[31 - id] + first[1] + second[2]", "9"},
        {"inner::rows[7][3]", "0x40400000"},
        {"reinterpret_cast<size_t>(aligned) % 64 + aligned[1] + outside", "6"},
        {"one == 0 ? unreached(id) : __CUDA_ARCH__ >= 750", "1"}},
       128);
}

}  // namespace
}  // namespace shapejit::testing
