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
    EXPECT_TRUE(convolves_right(engine, {.length = 600, .taps = taps}));
  for (const std::int64_t taps : {65, 66})
    EXPECT_TRUE(convolves_right(engine, {.length = 600, .taps = taps, .dtype = DType::f32}));
  // Short sequences keep the window for longer.
  for (const std::int64_t taps : {66, 129, 130})
    EXPECT_TRUE(convolves_right(engine, {.length = 300, .taps = taps, .dtype = DType::f32}));
}

TEST_P(Hyena, LengthsOnBothSidesOfEverySizeOfTransformAreRight) {
  for (std::int64_t size = 1024; size <= (on_gpu() ? 1 << 17 : 1 << 14); size *= 2) {
    for (const std::int64_t length : {size, size + 1})
      EXPECT_TRUE(convolves_right(engine, {.channels = 2, .length = length, .taps = length, .dtype = DType::f32}));
  }
  EXPECT_TRUE(convolves_right(engine, {.channels = 2, .length = 8209, .taps = 8209, .dtype = DType::f16}));
}

// An odd length has a column for each thread, and an even one two.
TEST_P(Hyena, CompactSpectraOfEverySizeMeetTheBoundOfF16) {
  for (std::int64_t size = 1 << 15; size <= (on_gpu() ? 1 << 20 : 1 << 15); size *= 2) {
    for (const std::int64_t length : {size / 2 + 1, size})
      EXPECT_TRUE(convolves_right(engine, {.channels = 2, .length = length, .taps = length, .dtype = DType::f16}));
  }
}

TEST_P(Hyena, CompactSpectraFollowEachChannelsScaleAndKeepSilenceExact) {
  Signals signals({.channels = 3, .groups = 3, .length = 16400, .taps = 16400}, 3);
  for (std::int64_t t = 0; t < 16400; ++t) {
    signals.v.set(t, signals.v.get(t) * 1e-15);
    signals.v.set(16400 + t, 0);
    signals.v.set(2 * 16400 + t, signals.v.get(2 * 16400 + t) * 1e15);
  }
  EXPECT_TRUE(ConvolutionTrial(engine, signals).gives(signals.expected()));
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

TEST_P(Hyena, ShortOddAndPrimeLengthsAreRight) {
  for (const std::int64_t length : {1, 2, 3, 7, 127, 255, 257, 509, 1021}) {
    for (const std::int64_t taps : {7, 128})
      EXPECT_TRUE(convolves_right(engine, {.batch = 2, .channels = 6, .length = length, .taps = taps}));
  }
}

TEST_P(Hyena, TapsBeyondTheLengthDoNotWrapAround) {
  for (const bool flip : {false, true}) {
    for (const std::int64_t length : {100, 600, 1024})
      EXPECT_TRUE(convolves_right(engine, {.length = length, .taps = 2 * length, .flip = flip}));
  }
}

TEST_P(Hyena, EachTypeOfActivationTakesEachTypeOfFilter) {
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
    for (const DType filter : {DType::bf16, DType::f16, DType::f32}) {
      for (const std::int64_t taps : {7, 60, 600})
        EXPECT_TRUE(convolves_right(
            engine, {.length = 600, .taps = taps, .dtype = dtype, .filter_dtype = filter, .bias = dtype != filter}));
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
  for (const std::int64_t taps : {7, 128, 600}) {
    for (const std::int64_t groups : {1, 12, 36})
      EXPECT_TRUE(convolves_right(engine, {.batch = 3, .channels = 36, .groups = groups, .length = 260, .taps = taps}));
  }
  EXPECT_TRUE(convolves_right(engine, {.batch = 2, .length = 16400, .taps = 300, .dtype = DType::f32}));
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
  for (const Convolution& shape : {Convolution{.batch = 2, .length = 50, .taps = 7},
                                   {.batch = 2, .length = 300, .taps = 7},
                                   {.batch = 2, .length = 300, .taps = 128},
                                   {.batch = 2, .length = 300, .taps = 300}}) {
    const Signals signals(shape, 1);
    const Array expected = signals.expected();
    for (const View view : kViews) {
      for (const ConvolutionSetting& setting :
           {ConvolutionSetting{.inputs = view}, {.filters = view}, {.output = view}}) {
        const ConvolutionTrial trial(engine, signals, setting);
        EXPECT_TRUE(trial.gives(expected)) << static_cast<int>(view);
        EXPECT_TRUE(same_bits(trial.x2.read(), signals.x2));
      }
    }
  }
  EXPECT_TRUE(convolves_right(engine,
                              {.channels = 2, .length = 16400, .taps = 16400, .dtype = DType::f32, .flip = true},
                              {.inputs = View::reversed}));
}

TEST_P(Hyena, ANanStaysInItsOwnChannelAndBatchRow) {
  for (const Convolution& shape : {Convolution{.batch = 2, .length = 50, .taps = 7},
                                   {.batch = 2, .length = 600, .taps = 7},
                                   {.batch = 2, .length = 600, .taps = 128},
                                   {.batch = 2, .length = 600, .taps = 600},
                                   {.batch = 2, .length = 16400, .taps = 300},
                                   {.batch = 2, .length = 16400, .taps = 300, .dtype = DType::f32}}) {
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
                                   {.length = 16400, .taps = 300, .dtype = DType::f32}}) {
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
