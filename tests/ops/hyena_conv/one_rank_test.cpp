#include "ops/hyena_conv/trial.hpp"
#include "support/by_name.hpp"
#include "support/listed.hpp"

namespace shapejit::testing {
namespace {

struct Hyena : OnBoth {};
SHAPEJIT_ON_BOTH(Hyena);

// The result is x1 * (u * h + 2 u), with u = 1, 2, 3, 4 and h = 1, 10, 100.
TEST_P(Hyena, AWorkedExampleHasItsValues) {
  Signals signals({.channels = 1, .groups = 1, .length = 4, .taps = 3, .dtype = DType::f32}, 0);
  for (int t = 0; t < 4; ++t) {
    signals.x1.set(t, t % 2 == 0 ? 1 : -1);
    signals.x2.set(t, 2 * (t + 1));
    signals.v.set(t, 0.5);
    if (t < 3) signals.h.set(t, std::pow(10, t));
  }
  signals.bias.set(0, 2);
  const ConvolutionTrial trial(engine, signals);
  const auto values = [&](bool flip) {
    HyenaConv call = trial.arguments();
    call.flip_taps = flip;
    hyena_conv(engine, call);
    const Array out = trial.out.read();
    return std::array{out.get(0), out.get(1), out.get(2), out.get(3)};
  };
  EXPECT_THAT(values(false), ::testing::ElementsAre(3, -16, 129, -242));
  EXPECT_THAT(values(true), ::testing::ElementsAre(102, -214, 327, -440));
}

TEST_P(Hyena, FiltersOnBothSidesOfEverySwitchOfMethodAreRight) {
  for (const std::int64_t taps : {0, 1, 2, 9, 10, 17, 18, 33, 34, 65, 66, 129, 130, 257, 258})
    EXPECT_TRUE(convolves_right(engine, {.length = 772, .taps = taps}));
  for (const std::int64_t taps : {65, 66})
    EXPECT_TRUE(convolves_right(engine, {.length = 772, .taps = taps, .dtype = DType::f32}));
  // Short sequences keep the window for longer.
  for (const std::int64_t taps : {66, 129, 130})
    EXPECT_TRUE(convolves_right(engine, {.length = 400, .taps = taps, .dtype = DType::f32}));
}

TEST_P(Hyena, LengthsOnBothSidesOfEverySizeOfTransformAreRight) {
  // The shortest sequence that reaches the last 5/16 of its transform.
  EXPECT_TRUE(convolves_right(engine, {.channels = 2, .length = 1409, .taps = 1409, .dtype = DType::f32}));
  for (std::int64_t size = 1024; size <= (on_gpu() ? 1 << 17 : 1 << 14); size *= 2) {
    for (const std::int64_t length : {size, size + size / 4 + 1})
      EXPECT_TRUE(convolves_right(engine, {.channels = 2, .length = length, .taps = length, .dtype = DType::f32}));
  }
}

// The first results are spoilt from 770 taps on at 1,280 samples, and by any whole filter.
TEST_P(Hyena, SequencesALittleLongerThanATransformWrapAroundIt) {
  for (const std::int64_t taps : {769, 770})
    EXPECT_TRUE(convolves_right(engine, {.length = 1280, .taps = taps, .dtype = DType::f32}));
  // The smallest transform takes two sequences at once, and here has an odd number of them.
  for (std::int64_t size = 512; size <= (on_gpu() ? 1 << 17 : 1024); size *= 2) {
    for (const std::int64_t length : {size + 1, size + size / 4}) {
      const std::int64_t groups = size == 512 ? 3 : 1;
      EXPECT_TRUE(convolves_right(
          engine, {.channels = 3 * groups, .groups = groups, .length = length, .taps = length, .dtype = DType::f32}));
    }
  }
  // In place, through levels.
  EXPECT_TRUE(convolves_right(engine, {.length = 32801, .taps = 32801}, {.inputs = View::transposed}));
}

// An odd length has a column for each thread, and an even one two.
TEST_P(Hyena, LevelsOfEverySizeMeetTheBoundOfF16) {
  for (std::int64_t size = 1 << 15; size <= (on_gpu() ? 1 << 20 : 1 << 15); size *= 2) {
    for (const std::int64_t length : {size - 1, size})
      EXPECT_TRUE(convolves_right(engine, {.channels = 2, .length = length, .taps = length, .dtype = DType::f16}));
  }
}

TEST_P(Hyena, EachChannelKeepsItsScaleAndSilenceIsExact) {
  Signals signals({.channels = 3, .groups = 3, .length = 21000, .taps = 21000}, 3);
  for (std::int64_t t = 0; t < 21000; ++t) {
    signals.v.set(t, signals.v.get(t) * 1e-15);
    signals.v.set(21000 + t, 0);
    signals.v.set(2 * 21000 + t, signals.v.get(2 * 21000 + t) * 1e15);
  }
  EXPECT_TRUE(ConvolutionTrial(engine, signals).gives(signals.expected()));
}

// Noise around 100. The first filter removes that with its first tap, and the second is slow and leaves it to the bias.
Signals with_a_mean_to_remove(const Convolution& shape) {
  Signals signals(shape, 1);
  std::normal_distribution<double> normal;
  for (std::int64_t i = 0; i < signals.v.elements(); ++i) {
    signals.x2.set(i, 1);
    signals.v.set(i, 100 + normal(signals.random));
  }
  std::array<double, 2> sums{};
  for (std::int64_t k = 0; k < shape.taps; ++k) {
    signals.h.set(k, normal(signals.random) * std::exp(-static_cast<double>(k) / 20));
    signals.h.set(shape.taps + k, std::exp(-static_cast<double>(k) / 10) / 7);
    sums = {sums[0] + signals.h.get(k), sums[1] + signals.h.get(shape.taps + k)};
  }
  signals.h.set(0, signals.h.get(0) - sums[0]);
  signals.bias.set(0, 0);
  signals.bias.set(1, -sums[1]);
  // The step at the start would outweigh all else.
  for (std::int64_t i = 0; i < signals.x1.elements(); ++i) signals.x1.set(i, i % shape.length < 200 ? 0 : 1);
  return signals;
}

TEST_P(Hyena, AFilterMayRemoveALargeMean) {
  Engine segments = engine_with_plan("segments");
  const auto holds = [&](std::int64_t length, std::int64_t taps, DType dtype) {
    const Signals signals = with_a_mean_to_remove(
        {.channels = 2, .length = length, .taps = taps, .dtype = dtype, .filter_dtype = DType::f32});
    return ConvolutionTrial(length < 768 ? segments : engine, signals).gives(signals.expected());
  };
  EXPECT_TRUE(holds(4000, 60, DType::bf16));
  EXPECT_TRUE(holds(760, 760, DType::bf16));
  EXPECT_TRUE(holds(1000, 1000, DType::f16));
  EXPECT_TRUE(holds(1 << 15, 1 << 15, DType::f16));
  for (std::int64_t length = 2048; length <= 1 << 20 && on_gpu(); length *= 8) {
    for (const DType dtype : {DType::bf16, DType::f16}) EXPECT_TRUE(holds(length, length, dtype));
  }
}

TEST_P(Hyena, ProductsMayExceedTheRangeOfF16) {
  for (const auto& [length, taps] : {std::pair{50, 7}, {600, 7}, {600, 60}, {1000, 1000}, {1 << 15, 1 << 15}}) {
    const Signals signals = overflowing({.length = length, .taps = taps, .dtype = DType::f16});
    const Array expected = signals.expected();
    EXPECT_TRUE(ConvolutionTrial(engine, signals).gives(expected));
    if (on_gpu() || taps == 1000) {
      EXPECT_TRUE(ConvolutionTrial(engine, signals, {.inputs = View::transposed}).gives(expected));
    }
  }
}

TEST_P(Hyena, BriefSequencesOfEverySizeShareBlocks) {
  for (const std::int64_t length : {1, 4, 5, 16, 17, 33, 64, 65}) {
    for (const std::int64_t taps : {0, 3, 64}) {
      EXPECT_TRUE(convolves_right(
          engine,
          {.batch = 2, .channels = 258, .groups = 86, .length = length, .taps = taps, .filter_dtype = DType::f32}));
    }
  }
}

// Groups of 8 channels go to the tensor cores together, and others one by one. The jobs at a tensor's ends load
// otherwise than those between.
TEST_P(Hyena, SegmentsOfEverySizeAreRight) {
  Engine segments = engine_with_plan("segments");
  for (const auto& [length, taps] :
       {std::pair{1, 1}, {9, 0}, {17, 17}, {65, 10}, {130, 40}, {321, 321}, {777, 7}, {777, 257}}) {
    for (const std::int64_t groups : {3, 8}) {
      EXPECT_TRUE(convolves_right(
          segments,
          {.batch = 2, .channels = 24, .groups = groups, .length = length, .taps = taps, .filter_dtype = DType::f32}));
    }
  }
  EXPECT_EQ(served_by(segments, "segments"), std::ssize(segments.plans()));
}

// The largest taps and the largest samples meet only past the end, so the result is far smaller than their product.
TEST_P(Hyena, TheTensorCoresAreAccurateWhereSignalAndFilterBothGrow) {
  for (const auto& [plan, length] : {std::pair{"segments", 760}, {"toeplitz", 256}}) {
    Engine chosen = engine_with_plan(plan);
    Signals signals(
        {.channels = 1, .groups = 1, .length = length, .taps = length, .filter_dtype = DType::f32, .bias = false}, 1);
    for (std::int64_t t = length / 2 + 1; t < length; ++t) {
      for (Array* each : {&signals.v, &signals.h}) each->set(t, each->get(t) * 1e7);
    }
    EXPECT_TRUE(ConvolutionTrial(chosen, signals).gives(signals.expected())) << plan;
  }
}

TEST_P(Hyena, SegmentsOfF16TakeLargeProductsAndTapsOfAnyRange) {
  Engine segments = engine_with_plan("segments");
  for (const std::int64_t taps : {7, 200, 520}) {
    Signals signals = overflowing(
        {.channels = 8, .groups = 1, .length = 520, .taps = taps, .dtype = DType::f16, .filter_dtype = DType::f32});
    // Later parts of the filter need another scale.
    for (std::int64_t k = 0; k < std::min<std::int64_t>(taps, 310); ++k) signals.h.set(k, signals.h.get(k) / 64);
    EXPECT_TRUE(ConvolutionTrial(segments, signals).gives(signals.expected())) << taps;
  }
}

TEST_P(Hyena, ShortOddAndPrimeLengthsAreRight) {
  for (const std::int64_t length : {1, 2, 3, 7, 127, 255, 257, 509, 1021}) {
    for (const std::int64_t taps : {7, 128})
      EXPECT_TRUE(convolves_right(engine, {.batch = 2, .channels = 6, .length = length, .taps = taps}));
  }
}

TEST_P(Hyena, TapsBeyondTheLengthDoNotWrapAround) {
  for (const bool flip : {false, true}) {
    for (const std::int64_t length : {100, 600, 1000})
      EXPECT_TRUE(convolves_right(engine, {.length = length, .taps = 2 * length, .flip = flip}));
  }
}

TEST_P(Hyena, EachTypeOfActivationTakesEachTypeOfFilter) {
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
    for (const DType filter : {DType::bf16, DType::f16, DType::f32}) {
      for (const std::int64_t taps : {7, 60, 772})
        EXPECT_TRUE(convolves_right(
            engine, {.length = 772, .taps = taps, .dtype = dtype, .filter_dtype = filter, .bias = dtype != filter}));
    }
  }
}

TEST_P(Hyena, TapsOutsideTheRangeOfF16ServeF16Activations) {
  for (const double scale : {1e-8, 1e6}) {
    Signals signals({.channels = 4,
                     .groups = 1,
                     .length = 600,
                     .taps = 60,
                     .dtype = DType::f16,
                     .filter_dtype = DType::f32,
                     .bias = false},
                    1);
    for (std::int64_t i = 0; i < signals.h.elements(); ++i) signals.h.set(i, signals.h.get(i) * scale);
    // The results must be within that range.
    for (std::int64_t i = 0; i < signals.x1.elements(); ++i) {
      signals.x1.set(i, signals.x1.get(i) * (scale < 1 ? 8000 : 0.01));
      signals.x2.set(i, signals.x2.get(i) * (scale < 1 ? 300 : 0.01));
    }
    EXPECT_TRUE(ConvolutionTrial(engine, signals).gives(signals.expected())) << scale;
  }
}

TEST_P(Hyena, BatchesAndGroupsOfAnySizeFindTheirFilters) {
  for (const std::int64_t taps : {7, 128, 772}) {
    for (const std::int64_t groups : {1, 6, 18})
      EXPECT_TRUE(convolves_right(
          engine,
          {.batch = 3, .channels = 18, .groups = groups, .length = std::max<std::int64_t>(taps, 200), .taps = taps}));
  }
  EXPECT_TRUE(convolves_right(engine, {.batch = 2, .length = 21000, .taps = 300, .dtype = DType::f32}));
}

TEST_P(Hyena, EmptyTensorsAreFine) {
  for (const std::int64_t taps : {7, 600}) {
    EXPECT_TRUE(convolves_right(engine, {.batch = 0, .length = 600, .taps = taps}));
    EXPECT_TRUE(convolves_right(engine, {.channels = 0, .groups = 0, .length = 600, .taps = taps}));
    EXPECT_TRUE(convolves_right(engine, {.length = 0, .taps = taps}));
  }
}

TEST_P(Hyena, TheOtherCandidatesAreRight) {
  Engine direct = engine_with_plan("direct");
  EXPECT_TRUE(convolves_right(direct, {.length = 600, .taps = 65}));
  for (const std::int64_t length : {1, 3, 50}) EXPECT_TRUE(convolves_right(direct, {.length = length, .taps = 7}));
  Engine levels = engine_with_plan("levels");
  EXPECT_TRUE(convolves_right(levels, {.channels = 2, .length = 9000, .taps = 9000, .dtype = DType::f32}));
  // An engine takes the default where a problem has no plan of the name.
  EXPECT_EQ(served_by(direct, "direct"), std::ssize(direct.plans()));
  EXPECT_EQ(served_by(levels, "levels"), 1);
}

TEST_P(Hyena, TheLibrarysTransformsTakeEverySmoothSize) {
  Engine cufft = engine_with_plan("cufft");
  // Five to eight eighths of 2,048 points. Neither the sequences nor their filters fill a power of two of rows.
  for (const std::int64_t length : {600, 768, 769, 1024})
    EXPECT_TRUE(convolves_right(cufft, {.batch = 3, .channels = 6, .groups = 3, .length = length, .taps = length}));
  EXPECT_TRUE(convolves_right(cufft, {.length = 1001, .taps = 300, .bias = false, .flip = true}));
  EXPECT_TRUE(convolves_right(cufft, {.batch = 0, .length = 600, .taps = 600}));
  EXPECT_EQ(served_by(cufft, "cufft"), std::ssize(cufft.plans()));
}

struct HyenaOnGpu : OnGpu, ::testing::WithParamInterface<std::int64_t> {};
INSTANTIATE_TEST_SUITE_P(, HyenaOnGpu, ::testing::Values(1000, 2500, 4096, 7001, 16384, 20000, 40000, 65536, 140001));

// At the last length, cuFFT takes the channels in two rounds.
TEST_P(HyenaOnGpu, OurTransformsAgreeWithCufft) {
  Engine cufft = engine_with_plan("cufft");
  const std::int64_t length = GetParam(), channels = 9;
  const Signals signals({.channels = channels, .groups = 3, .length = length, .taps = length, .dtype = DType::f32}, 1);
  const ConvolutionTrial theirs(cufft, signals);
  hyena_conv(cufft, theirs.arguments());
  cufft.check();
  const Array out = theirs.out.read();
  Array expected(DType::f64, signals.x1.sizes());
  for (std::int64_t i = 0; i < out.elements(); ++i) expected.set(i, out.get(i % length * channels + i / length));
  EXPECT_TRUE(ConvolutionTrial(engine, signals).gives(expected));
}

TEST_P(Hyena, AFewGenericKernelsServeEverySize) {
  Engine generic = engine_with_plan("generic");
  for (const std::int64_t taps : {0, 1, 5, 6, 257})
    EXPECT_TRUE(convolves_right(generic, {.length = 523, .taps = taps}));
  for (const std::int64_t length : {1000, 2000, 4000, 8000, 16000, 17000})
    EXPECT_TRUE(convolves_right(generic, {.channels = 2, .length = length, .taps = length}));
  EXPECT_EQ(generic.stats().generic_launches, 11U);
  EXPECT_EQ(generic.kernels().size(), 8U);
}

TEST_P(Hyena, EveryTensorMayBeAnyView) {
  for (const auto& [plan, shape] : {std::pair{"brief", Convolution{.batch = 2, .length = 50, .taps = 7}},
                                    {"direct", {.batch = 2, .length = 300, .taps = 7}},
                                    {"toeplitz", {.batch = 2, .length = 300, .taps = 128}},
                                    {"segments", {.batch = 2, .channels = 24, .length = 70, .taps = 20}},
                                    {"fused", {.batch = 2, .length = 300, .taps = 300}}}) {
    Engine chosen = engine_with_plan(plan);
    const Signals signals(shape, 1);
    const Array expected = signals.expected();
    for (const View view : kViews) {
      for (const ConvolutionSetting& setting :
           {ConvolutionSetting{.inputs = view}, {.filters = view}, {.output = view}}) {
        const ConvolutionTrial trial(chosen, signals, setting);
        EXPECT_TRUE(trial.gives(expected)) << plan << static_cast<int>(view);
        EXPECT_TRUE(same_bits(trial.x2.read(), signals.x2));
      }
    }
  }
  EXPECT_TRUE(convolves_right(engine,
                              {.channels = 2, .length = 21000, .taps = 21000, .dtype = DType::f32, .flip = true},
                              {.inputs = View::reversed}));
}

// With one batch row, the transposed view has the channels last. 36 of them take more than one block.
TEST_P(Hyena, ChannelsMayComeLastAndRowsMayStartAnywhere) {
  Engine direct = engine_with_plan("direct"), toeplitz = engine_with_plan("toeplitz");
  for (const DType dtype : on_gpu() ? std::vector(kFloatTypes.begin(), kFloatTypes.end()) : std::vector{DType::bf16}) {
    for (const std::int64_t taps : on_gpu() ? std::vector{7, 17, 33, 129, 257, 1001} : std::vector{7, 129, 1001}) {
      const Signals signals({.channels = 36, .groups = 12, .length = 1001, .taps = taps, .dtype = dtype}, 1);
      const Array expected = signals.expected();
      for (const View view : {View::contiguous, View::transposed})
        EXPECT_TRUE(ConvolutionTrial(dtype == DType::f32 || taps <= 17 ? direct : toeplitz, signals, {.inputs = view})
                        .gives(expected));
    }
  }
}

TEST_P(Hyena, EachInputMayHaveItsOwnLayout) {
  for (const std::int64_t taps : {7, 600, 1000}) {
    const Signals signals({.channels = 12, .length = std::max<std::int64_t>(taps, 600), .taps = taps}, 1);
    const ConvolutionTrial trial(engine, signals);
    const Placed x2(engine, signals.x2, View::transposed), v(engine, signals.v, View::shifted);
    HyenaConv call = trial.arguments();
    call.x2 = x2;
    call.v = v;
    hyena_conv(engine, call);
    EXPECT_TRUE(trial.holds(signals.expected()));
  }
}

TEST_P(Hyena, OnlyTheTensorCoresAndTransformsLetANanReachEarlierOutputs) {
  const auto first_nan = [&](std::int64_t length, std::int64_t taps, DType dtype = DType::bf16) {
    Signals signals({.length = length, .taps = taps, .dtype = dtype}, 1);
    signals.v.set(47, NAN);
    const ConvolutionTrial trial(engine, signals);
    EXPECT_TRUE(trial.gives(signals.expected()));
    const Array out = trial.out.read();
    std::int64_t time = 0;
    while (time < length && !std::isnan(out.get(time * signals.shape.channels))) ++time;
    return time;
  };
  EXPECT_EQ(first_nan(50, 50), 47);
  EXPECT_EQ(first_nan(600, 7), 47);
  EXPECT_EQ(first_nan(600, 7, DType::f16), 47);
  EXPECT_EQ(first_nan(600, 60), 32);
  EXPECT_EQ(first_nan(301, 7), 47);
  EXPECT_EQ(first_nan(201, 201), 32);
  EXPECT_EQ(first_nan(1000, 1000), 0);
}

TEST_P(Hyena, ANanStaysInItsOwnChannelAndBatchRow) {
  for (const Convolution& shape :
       {Convolution{.batch = 2, .length = 50, .taps = 7},
        {.batch = 2, .length = 600, .taps = 7},
        {.batch = 2, .length = 600, .taps = 128},
        {.batch = 2, .length = 301, .taps = 7},
        {.batch = 2, .channels = 8, .groups = 1, .length = 301, .taps = 128, .filter_dtype = DType::f32},
        {.batch = 2, .length = 201, .taps = 201},
        {.batch = 2, .length = 1000, .taps = 1000},
        {.batch = 2, .length = 21000, .taps = 300},
        {.batch = 2, .length = 21000, .taps = 300, .dtype = DType::f32}}) {
    Signals signals(shape, 2);
    signals.v.set(2 * shape.length - 1, NAN);
    signals.x2.set(6 * shape.length, INFINITY);
    const ConvolutionTrial trial(engine, signals);
    // This compares every sequence whose reference is finite.
    EXPECT_TRUE(trial.gives(signals.expected()));
    EXPECT_TRUE(std::isnan(trial.out.read().get((shape.length - 1) * shape.channels + 1)));
  }
}

TEST_P(Hyena, AReplayedGraphFollowsNewFiltersAndData) {
  for (const Convolution& shape : {Convolution{.length = 600, .taps = 128},
                                   {.length = 600, .taps = 600},
                                   {.length = 21000, .taps = 300, .dtype = DType::f32}}) {
    const OwnedStream stream(engine);
    const ConvolutionTrial trial(engine, Signals(shape, 1), {.stream = stream});
    const Graph graph = stream.capture([&] { hyena_conv(engine, trial.arguments(), stream); });
    graph(stream);
    const Signals fresh(shape, 2);
    trial.x1.write(fresh.x1);
    trial.x2.write(fresh.x2);
    trial.v.write(fresh.v);
    trial.h.write(fresh.h);
    trial.bias.write(fresh.bias);
    graph(stream);
    EXPECT_TRUE(trial.holds(fresh.expected()));
  }
}

TEST_P(Hyena, WrongArgumentsAreRefusedByName) {
  const Signals signals({.length = 600, .taps = 7}, 0);
  const ConvolutionTrial trial(engine, signals);
  const auto like = [](const Tensor& at, DType dtype, const Dims& sizes) {
    return Tensor(at.data(), dtype, sizes, at.device());
  };
  const auto refuses = [&](const char* words, const std::function<void(HyenaConv&)>& spoil) {
    HyenaConv call = trial.arguments();
    spoil(call);
    EXPECT_THAT(error_of(ErrorKind::argument, [&] { hyena_conv(engine, call); }), HasSubstr(words));
  };
  refuses("x1 is [4, 600], but must be [B, D, L/ranks]", [&](auto& c) { c.x1 = like(c.x1, DType::bf16, {4, 600}); });
  refuses("x1 is i16, but must be bf16, f16 or f32", [&](auto& c) { c.x1 = like(c.x1, DType::i16, {1, 4, 600}); });
  refuses("the limits are", [&](auto& c) { c.x1 = like(c.x1, DType::bf16, {1, 4, 1 << 28}); });
  refuses("x2 is f16, but x1 is bf16", [&](auto& c) { c.x2 = like(c.x2, DType::f16, {1, 4, 600}); });
  refuses("v is [1, 4, 599], but must be [1, 4, 600]", [&](auto& c) { c.v = like(c.v, DType::bf16, {1, 4, 599}); });
  refuses("num_groups is 2 and group_dim is 3", [&](auto& c) { c.group_dim = 3; });
  refuses("num_groups is 2 and group_dim is 0", [&](auto& c) { c.group_dim = 0; });
  refuses("h is [14], but must be [2, K]", [&](auto& c) { c.h = like(c.h, DType::bf16, {14}); });
  refuses("h is [1, 7], but must be [2, 7]", [&](auto& c) { c.h = like(c.h, DType::bf16, {1, 7}); });
  refuses("h is on cuda:7", [&](auto& c) { c.h = Tensor(c.h.data(), DType::bf16, {2, 7}, Device::cuda(7)); });
  refuses("bias is [2], but must be [4]", [&](auto& c) { c.bias = like(*c.bias, DType::bf16, {2}); });
  refuses("out is [1, 4, 600], but must be [1, 600, 4]",
          [&](auto& c) { c.out = like(c.out, DType::bf16, {1, 4, 600}); });
  refuses("out overlaps v", [&](auto& c) { c.out = like(c.v, DType::bf16, {1, 600, 4}); });
  EXPECT_TRUE(trial.gives(signals.expected()));
}

TEST_P(Hyena, ItRunsByNameAndItsReferenceNoticesAWrongResult) {
  const Operator& op = find_operator("hyena_conv");
  Shape shape{{"D", "8"}, {"L", "600"}, {"G", "2"}, {"K", "7"}, {"flip_taps", "true"}};
  Arrays inputs;
  op.complete(shape, inputs, 1);
  Arrays results = run_by_name(engine, op, shape, inputs);
  EXPECT_TRUE(op.verify(shape, inputs, results, 0, 1).ok());
  results.at("out").set(59, 3);
  EXPECT_FALSE(op.verify(shape, inputs, results, 0, 1).ok());
}

}  // namespace
}  // namespace shapejit::testing
