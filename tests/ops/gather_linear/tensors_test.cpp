#include <limits>

#include "ops/gather_linear/trial.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

using LinearTensors = OnBoth;
SHAPEJIT_ON_BOTH(LinearTensors);

constexpr std::array kPlans{"direct", "packed", "library", "generic"};

TEST_P(LinearTensors, EveryPlanTakesEveryKindOfView) {
  for (const char* plan : kPlans) {
    Engine chosen = engine_with_plan(plan);
    for (const DType dtype : on_gpu() ? std::vector{DType::f32, DType::f16, DType::bf16} : std::vector{DType::bf16}) {
      // Each tensor meets each view, beside different ones of the others.
      for (std::size_t i = 0; i < kViews.size(); ++i) {
        const auto view = [i](std::size_t step) { return kViews.at(i * step % kViews.size()); };
        const LinearViews views{.x = view(1), .weight = view(5), .bias = view(1), .out = view(5)};
        EXPECT_TRUE(LinearTrial(chosen, {3, 5, 16, 24, dtype}, i, views).runs_right()) << plan << ", views " << i;
      }
      EXPECT_TRUE(LinearTrial(chosen, {3, 37, 5, 7, dtype, false}, 1, {.weight = View::transposed}).runs_right())
          << plan;
    }
    // An engine takes the default where a problem has no plan of the name.
    EXPECT_GT(served_by(chosen, plan), 0) << plan;
  }
}

TEST_P(LinearTensors, EveryPlanTakesAColumnMajorX) {
  for (const char* plan : kPlans) {
    Engine chosen = engine_with_plan(plan);
    for (const LinearShape& shape : std::vector<LinearShape>{{1, 19, 21, 10}, {1, 40, 24, 16, DType::f16}}) {
      EXPECT_TRUE(LinearTrial(chosen, shape, 1, {.x = View::transposed}).runs_right()) << plan;
    }
  }
}

TEST_P(LinearTensors, AxesOfSizeOneWork) {
  Engine library = engine_with_plan("library");
  for (const LinearShape& shape : std::vector<LinearShape>{{1, 1, 1, 1}, {5, 3, 1, 4}, {1, 3, 6, 1}, {2, 1, 3, 5}}) {
    for (const View view : {View::contiguous, View::transposed}) {
      EXPECT_TRUE(LinearTrial(engine, shape, 1, {view, view, view, view}).runs_right());
      EXPECT_TRUE(LinearTrial(library, shape, 1, {view, view, view, view}).runs_right());
    }
  }
}

TEST_P(LinearTensors, EmptyAxesGiveNothingOrTheBias) {
  for (const LinearShape& shape : std::vector<LinearShape>{
           {4, 0, 8, 5}, {4, 3, 8, 0}, {0, 3, 8, 5}, {4, 3, 0, 5}, {4, 3, 0, 5, DType::bf16, false}}) {
    EXPECT_TRUE(LinearTrial(engine, shape, 1).runs_right());
  }
}

TEST_P(LinearTensors, ExpandedInputsWork) {
  for (const char* plan : kPlans) {
    Engine chosen = engine_with_plan(plan);
    LinearTrial trial(chosen, {3, 4, 8, 6}, 1);
    GatherLinear call = trial.arguments();
    call.x = Tensor(call.x.data(), DType::f32, {3, 4, 8}, {32, 0, 1}, call.x.device());
    gather_linear(chosen, call);
    for (std::int64_t i = 0; i < trial.inputs.x.elements(); ++i)
      trial.inputs.x.set(i, trial.inputs.x.get(i / 32 * 32 + i % 8));
    EXPECT_TRUE(trial.inputs.gave(trial.out.read())) << plan;
  }
}

TEST_P(LinearTensors, OutMayBeTheInput) {
  for (const char* plan : kPlans) {
    Engine chosen = engine_with_plan(plan);
    const LinearTrial trial(chosen, {1, 9, 200, 200}, 1);
    GatherLinear call = trial.arguments();
    call.out = Tensor(call.x.data(), DType::f32, {9, 200}, call.x.device());
    gather_linear(chosen, call);
    EXPECT_TRUE(trial.inputs.gave(trial.x.read())) << plan;
  }
}

TEST_P(LinearTensors, ANanStaysInItsRowAndColumn) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    LinearTrial trial(engine, {2, 3, 5, 7, dtype}, 1);
    trial.inputs.x.set(trial.inputs.x.elements() - 1, std::numeric_limits<double>::quiet_NaN());
    trial.inputs.weight.set(0, std::numeric_limits<double>::infinity());
    trial.x.write(trial.inputs.x);
    trial.weight.write(trial.inputs.weight);
    trial.call();
    const Array out = trial.out.read();
    for (std::int64_t i = 0; i < out.elements(); ++i)
      EXPECT_EQ(std::isfinite(out.get(i)), i / 7 != 2 && i % 7 != 0) << i;
  }
}

TEST_P(LinearTensors, EqualInputsGiveEqualBits) {
  const LinearTrial trial(engine, {3, 3, 1504, 20, DType::f16}, 1);
  trial.call();
  const Array first = trial.out.read();
  trial.call();
  EXPECT_TRUE(same_bits(first, trial.out.read()));
}

// Each call reads what the one before wrote, and overwrites what that one read.
TEST_P(LinearTensors, AChainOfCallsIsOrderedEagerlyAndInAGraph) {
  constexpr std::int64_t kWidth = 64;
  const int calls = on_gpu() ? 1000 : 6;
  const OwnedStream stream(engine);
  Array shift(DType::f32, {kWidth, kWidth});
  Array ones(DType::f32, {kWidth});
  Array start(DType::f32, {2, kWidth});
  for (std::int64_t i = 0; i < kWidth; ++i) {
    shift.set(i * kWidth + (i + 1) % kWidth, 1);
    ones.set(i, 1);
    start.set(i, static_cast<double>(i));
  }
  const Placed weight(engine, shift, View::contiguous, stream);
  const Placed bias(engine, ones, View::contiguous, stream);
  const std::array<Placed, 2> values{Placed(engine, start, View::contiguous, stream),
                                     Placed(engine, start, View::contiguous, stream)};
  const auto chain = [&] {
    for (std::size_t i = 0; std::cmp_less(i, calls); ++i) {
      const Tensor x(values[i % 2].tensor().data(), DType::f32, {1, 2, kWidth}, engine.current_device());
      gather_linear(engine, {.x = x, .weight = weight, .bias = bias.tensor(), .out = values[1 - i % 2]}, stream);
    }
  };
  chain();
  stream.capture(chain)(stream);
  const Array end = values[0].read();
  for (std::int64_t i = 0; i < kWidth; ++i) EXPECT_EQ(end.get(i), (i + 2L * calls) % kWidth + 2L * calls);
}

TEST_P(LinearTensors, AFirstCallCanBeCapturedAndFollowsNewData) {
  for (const char* plan : {"direct", "library"}) {
    Engine cold({.cache_dir = fresh_folder(), .device = backend, .plan = plan});
    const OwnedStream stream(cold);
    LinearTrial trial(cold, kTinyShape, 1, {}, nullptr, stream);
    const Graph graph = stream.capture([&] { trial.call(); });
    EXPECT_TRUE(std::isnan(trial.out.read().get(0))) << "capturing must not run the call";
    for (std::uint64_t seed = 2; seed < 5; ++seed) {
      trial.refill(seed);
      graph(stream);
      EXPECT_TRUE(trial.is_right()) << plan;
    }
    EXPECT_EQ(cold.stats().generic_launches, 0U);
  }
}

TEST_P(LinearTensors, WorkspaceComesFromTheHostsAllocator) {
  std::vector<Buffer> lent;
  Options options = options_for(backend);
  options.plan = "library";
  options.allocator = [&](std::size_t bytes, Device device, Stream) {
    return std::shared_ptr<void>(lent.emplace_back(engine, bytes, device).data(), [](void*) {});
  };
  Engine hosted(options);
  EXPECT_TRUE(LinearTrial(hosted, kTinyShape, 1).runs_right());
  EXPECT_EQ(lent.size(), 1U);
}

TEST_P(LinearTensors, WrongArgumentsAreNamedAndTheEngineGoesOn) {
  const LinearTrial trial(engine, kTinyShape, 1);
  const Device here = engine.current_device();
  const Device elsewhere = on_gpu() ? Device::host() : Device::cuda();
  char* data = static_cast<char*>(trial.out.tensor().data());
  const auto error_with = [&](auto field, const Tensor& wrong) {
    GatherLinear call = trial.arguments();
    call.*field = wrong;
    return error_of(ErrorKind::argument, [&] { gather_linear(engine, call); });
  };
  const auto f32 = [&](const Dims& sizes, Device device) { return Tensor(data, DType::f32, sizes, device); };

  EXPECT_EQ(error_with(&GatherLinear::weight, f32({56, 120}, here)),
            "gather_linear: weight is [56, 120], but must be [56, 128]: [K, R*H], where x is [4, 12, 32]");
  EXPECT_THAT(error_with(&GatherLinear::x, f32({12, 128}, here)), HasSubstr("x is [12, 128], but must be [R, B, H]"));
  EXPECT_THAT(error_with(&GatherLinear::bias, f32({55}, here)),
              HasSubstr("bias is [55], but must be [56]: [K], where weight is [56, 128]"));
  EXPECT_THAT(error_with(&GatherLinear::out, f32({56, 12}, here)), HasSubstr("must be [12, 56]"));
  EXPECT_THAT(error_with(&GatherLinear::x, Tensor(data, DType::i32, {4, 12, 32}, here)),
              HasSubstr("x is i32, but must be f32, bf16 or f16"));
  EXPECT_THAT(error_with(&GatherLinear::bias, Tensor(data, DType::f16, {56}, here)),
              HasSubstr("bias is f16, but x is f32"));
  EXPECT_THAT(error_with(&GatherLinear::weight, f32({56, 128}, elsewhere)),
              HasSubstr("weight is on " + to_string(elsewhere)));
  EXPECT_THAT(error_with(&GatherLinear::weight, Tensor(nullptr, DType::f32, {56, 128}, here)),
              HasSubstr("address is null"));
  EXPECT_THAT(error_with(&GatherLinear::bias, Tensor(data + 1, DType::f32, {56}, here)), HasSubstr("address of bias"));
  for (const Dims& strides : {Dims{0, 1}, Dims{56, 0}, Dims{55, 1}, Dims{2, 3}}) {
    EXPECT_THAT(error_with(&GatherLinear::out, Tensor(data, DType::f32, {12, 56}, strides, here)),
                HasSubstr("elements of out may share memory"));
  }
  const auto all_on = [&](Device device) {
    return error_of(ErrorKind::argument, [&] {
      gather_linear(engine, {.x = f32({1, 1, 1}, device), .weight = f32({1, 1}, device), .out = f32({1, 1}, device)});
    });
  };
  EXPECT_THAT(all_on(elsewhere), HasSubstr("SHAPEJIT_DEVICE"));
  EXPECT_THAT(all_on(Device::cuda(99)), HasSubstr("cuda:99"));
  EXPECT_TRUE(trial.runs_right());
}

// Element i of the large operand is (i % 251) - 125, made on the device; the other operand picks one column.
class HugeLinear : public OnGpu {
 protected:
  static constexpr std::int64_t kRows = (1 << 21) + 3;
  static constexpr std::int64_t kDepth = 1024;

  static double pattern(std::int64_t index) { return static_cast<double>(index % 251 - 125); }

  Buffer patterned() {
    const auto fill = engine.compile<void(void*, long long)>({.source = R"(
      __global__ void fill(T* out, long long n) {
        for (long long i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) out[i] = T(float(i % 251 - 125));
      })",
                                                              .entry = "fill",
                                                              .constants = {{"T", DType::bf16}}});
    Buffer buffer(engine, kRows * kDepth * 2);
    fill({.grid = 4096, .block = 256}, buffer.data(), kRows * kDepth);
    return buffer;
  }

  static Array picker(const Dims& sizes) {
    Array array(DType::bf16, sizes);
    array.set(kDepth - 1, 1);
    return array;
  }
};

TEST_F(HugeLinear, MoreThanTwoBillionElementsAreAddressed) {
  const Buffer large = patterned();
  for (const char* plan : kPlans) {
    Engine chosen = engine_with_plan(plan);
    const Placed tall(chosen, DType::bf16, {kRows, 1});
    const Placed wide(chosen, DType::bf16, {1, kRows});
    gather_linear(chosen, {.x = large.tensor(DType::bf16, {2, kRows, kDepth / 2}),
                           .weight = Placed(chosen, picker({1, kDepth})),
                           .out = tall});
    gather_linear(chosen, {.x = Placed(chosen, picker({2, 1, kDepth / 2})),
                           .weight = large.tensor(DType::bf16, {kRows, kDepth}),
                           .out = wide});
    const Array by_batch = tall.read();
    const Array by_weight = wide.read();
    for (std::int64_t row = kRows - 1; row >= 0; row -= 997) {
      ASSERT_EQ(by_batch.get(row), pattern((kRows + row + 1) * kDepth / 2 - 1)) << plan << ", row " << row;
      ASSERT_EQ(by_weight.get(row), pattern((row + 1) * kDepth - 1)) << plan << ", row " << row;
    }
  }
}

}  // namespace
}  // namespace shapejit::testing
