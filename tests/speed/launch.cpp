// The costs that the project promises, each beside its baseline on the same GPU. Run on an idle machine.
#include <dlfcn.h>

#include <algorithm>
#include <iostream>

#include "cli/operands.hpp"
#include "core/text.hpp"
#include "device/cuda/driver.hpp"
#include "op/declaration.hpp"
#include "op/keys.hpp"
#include "ops/gather_linear/trial.hpp"

namespace shapejit::testing {
namespace {

using Speed = OnGpu;
using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class Work>
double microseconds_of(Work work) {
  const auto start = Clock::now();
  work();
  return Microseconds(Clock::now() - start).count();
}

void report(const std::string& what, double value, const char* unit) {
  std::cout << detail::text("{:>10.2f} {:2}  {}\n", value, unit, what);
}

// First, so that this process has not opened NVRTC yet.
TEST_F(Speed, ANewSmallShapeTakesUnderAThirdOfASecondAndADiskHitUnderThreeMilliseconds) {
  const Options options{.cache_dir = fresh_folder(), .device = backend};
  const std::vector<LinearShape> shapes{kTinyShape,
                                        {4, 32, 128, 1024, DType::bf16},
                                        {3, 7, 40, 100, DType::f16},
                                        {8, 2, 64, 512},
                                        {3, 5, 33, 17, DType::bf16}};
  for (const bool compiled : {true, false}) {
    Engine fresh(options);
    for (const LinearShape& shape : shapes) {
      const LinearTrial trial(fresh, shape, 1);
      const double milliseconds = microseconds_of([&] {
                                    trial.call();
                                    fresh.check();
                                  }) /
                                  1e3;
      report(detail::text("first call, {}: {}", compiled ? "compiled" : "from disk", shape.name()), milliseconds, "ms");
      EXPECT_LT(milliseconds, compiled ? 300 : 3);
    }
    EXPECT_EQ(fresh.stats().compiles, compiled ? shapes.size() : 0);
  }
}

template <class Function>
Function* from_driver(const char* name) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

// A call's kernels, arguments and launch attribute, taken from a capture of it and handed straight to the driver.
class BareLaunches {
 public:
  BareLaunches(Stream stream, const std::function<void()>& call, bool dependent = true) {
    using detail::cuda::check;
    check(
        from_driver<decltype(cuStreamBeginCapture)>("cuStreamBeginCapture_v2")(stream, CU_STREAM_CAPTURE_MODE_RELAXED),
        "capture");
    call();
    check(from_driver<decltype(cuStreamEndCapture)>("cuStreamEndCapture")(stream, &graph_), "capture");
    std::array<CUgraphNode, 16> nodes{};
    std::size_t count = nodes.size();
    check(from_driver<decltype(cuGraphGetNodes)>("cuGraphGetNodes")(graph_, nodes.data(), &count), "list the nodes");
    dependent_.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    dependent_.value.programmaticStreamSerializationAllowed = 1;
    for (CUgraphNode node : std::span(nodes).first(count)) {
      CUDA_KERNEL_NODE_PARAMS of{};
      check(from_driver<decltype(cuGraphKernelNodeGetParams)>("cuGraphKernelNodeGetParams_v2")(node, &of),
            "read a node");
      launches_.push_back(
          {{of.gridDimX, 1, 1, of.blockDimX, 1, 1, of.sharedMemBytes, stream, &dependent_, dependent ? 1U : 0U},
           of.func,
           of.kernelParams});
    }
  }
  BareLaunches(const BareLaunches&) = delete;
  BareLaunches& operator=(const BareLaunches&) = delete;
  ~BareLaunches() { from_driver<decltype(cuGraphDestroy)>("cuGraphDestroy")(graph_); }

  void operator()() const {
    for (const Bare& each : launches_)
      detail::cuda::check(launch_(&each.config, each.function, each.arguments, nullptr), "launch");
  }

 private:
  struct Bare {
    CUlaunchConfig config;
    CUfunction function;
    void** arguments;
  };

  CUgraph graph_ = nullptr;
  CUlaunchAttribute dependent_{};
  std::vector<Bare> launches_;
  decltype(&cuLaunchKernelEx) launch_ = detail::cuda::driver().cuLaunchKernelEx;
};

// The host's median microseconds for each. They take turns, with so few calls that the driver's queue never fills.
template <class... Work>
std::array<double, sizeof...(Work)> warm_times(Engine& engine, Stream stream, const Work&... work) {
  constexpr int kCalls = 200;
  const auto per_call = [&](const auto& call) {
    const double all = microseconds_of([&] {
      for (int i = 0; i < kCalls; ++i) call();
    });
    engine.check(stream);
    return all / kCalls;
  };
  std::array<std::vector<double>, sizeof...(Work)> times;
  for (int round = 0; round < 301; ++round) {
    auto each = times.begin();
    (each++->push_back(per_call(work)), ...);
  }
  std::array<double, sizeof...(Work)> medians{};
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

// Workspace is a buffer that lies ready, as the bare launches have theirs.
TEST_F(Speed, AWarmCallOfAnyOperatorCostsAtMostATenthMoreThanItsBareLaunches) {
  const std::map<std::string_view, Shape> small{
      {"all_gather", {{"R", "4"}, {"B", "12"}, {"H", "32"}}},
      {"fill_holes", {{"N", "4"}, {"H", "32"}, {"W", "32"}}},
      {"gather_linear", {{"R", "4"}, {"B", "12"}, {"H", "32"}, {"K", "56"}}},
      {"gather_masks", {{"N", "4"}, {"H", "32"}, {"W", "32"}}},
      {"hyena_conv", {{"D", "64"}, {"L", "256"}, {"K", "7"}}},
      {"hyena_conv_backward", {{"D", "64"}, {"L", "256"}, {"K", "7"}}},
      {"hyena_mixer", {{"D", "64"}, {"L", "1"}, {"K", "16"}, {"modal", "true"}, {"state", "true"}}},
      {"hyena_mixer_backward", {{"D", "64"}, {"L", "256"}, {"K", "7"}}},
      {"mask_iou", {{"N", "4"}, {"M", "4"}, {"H", "32"}, {"W", "32"}}},
      {"nms_masks", {{"N", "4"}, {"H", "32"}, {"W", "32"}}},
      {"reduce_scatter", {{"R", "4"}, {"B", "12"}, {"W", "32"}}},
      {"render_masks", {{"N", "4"}, {"H", "32"}, {"W", "32"}}},
      {"rope_index", {{"B", "2"}, {"S", "64"}}},
      {"suppress_masks", {{"N", "4"}, {"H", "32"}, {"W", "32"}}},
      {"suppress_shrunken", {{"N", "4"}, {"H", "32"}, {"W", "32"}}}};
  const detail::cuda::ScopedContext entered(detail::cuda::context_on(0));
  const Buffer workspace(engine, std::size_t{1} << 20);
  Options options = options_for(backend);
  options.allocator = [&](std::size_t, Device, Stream) {
    return std::shared_ptr<void>(std::shared_ptr<void>(), workspace.data<char>());
  };
  Engine timed(options);
  const OwnedStream stream(timed);
  for (const Operator* op : operators()) {
    Shape shape = small.at(op->name);
    Arrays inputs;
    op->complete(shape, inputs, 1);
    cli::Operands operands(timed, shape, inputs, op->outputs(shape, 0, 1), stream);
    const detail::Keys keys(*op->declaration, shape, 0, 1);
    const Call arguments = keys.call_on(operands.tensors(), nullptr);
    const auto call = [&] {
      detail::queue(*op->declaration, timed, arguments.fields(), stream);
    };  // as its function does
    call();
    timed.check(stream);
    EXPECT_TRUE(op->verify(shape, inputs, operands.download(stream), 0, 1).ok()) << op->name;
    const BareLaunches launches(stream, call);
    const auto [bare, ours] = warm_times(timed, stream, launches, call);
    report(detail::text("bare launches of {}", op->name), bare, "us");
    report(detail::text("warm call of {}", op->name), ours, "us");
    EXPECT_LE(ours, 1.1 * bare) << op->name;
  }
}

// The driver's own cost differs between a dependent launch, which the built-in operators make, and a plain one.
TEST_F(Speed, AWarmCallOfAUsersOperatorCostsAtMostATenthMoreThanALaunchOfItsKind) {
  const detail::cuda::ScopedContext entered(detail::cuda::context_on(0));
  const OwnedStream stream(engine);
  const auto scale = [](bool dependent) {
    return AnyOperator({.name = "speed.scale",
                        .signature = "x: T[..., n, H], w: T[H], by: float -> y: T[..., n, H]",
                        .kernel = {.source = R"(
                          #include "shapejit/common/order.cuh"
                          __global__ void scale(const T* x, const T* w, float by, T* y) {
                            shapejit::wait_for_predecessor();
                            y[blockIdx.x * H + threadIdx.x] = x[blockIdx.x * H + threadIdx.x] * w[threadIdx.x] * by;
                          })",
                                   .entry = "scale"},
                        .grid = "n",
                        .block = "H",
                        .dependent = dependent});
  };
  const AnyOperator dependent = scale(true), plain = scale(false);
  const Buffer inputs(engine, sizeof(float) * 56 * 128), output(engine, inputs.bytes());
  const Tensor x = inputs.tensor(DType::f32, {4, 12, 32}), w = inputs.tensor(DType::f32, {32}),
               y = output.tensor(DType::f32, {4, 12, 32});
  const GatherLinear linear{
      .x = x, .weight = inputs.tensor(DType::f32, {56, 128}), .out = output.tensor(DType::f32, {12, 56})};
  const auto call_plainly = [&] { plain(engine, {x, w, 2.0, y}, stream); };
  call_plainly();
  const BareLaunches launch(stream, call_plainly, false);
  const auto [built_in, users, bare, users_plain] = warm_times(
      engine, stream, [&] { gather_linear(engine, linear, stream); },
      [&] { dependent(engine, {x, w, 2.0, y}, stream); }, launch, call_plainly);
  report("a built-in operator, warm", built_in, "us");
  report("a user's operator, warm", users, "us");
  report("a plain launch, bare", bare, "us");
  report("a user's operator with a plain launch, warm", users_plain, "us");
  EXPECT_LE(users, 1.1 * built_in);
  EXPECT_LE(users_plain, 1.1 * bare);
}

// The least that a barrier must do: count, raise a flag at each peer, and wait for theirs.
constexpr const char* kBareBarrier = R"(
  #include "shapejit/common/order.cuh"
  using namespace shapejit;
  struct Flags { u64* of[4]; };
  __global__ void bare_barrier(Flags flags, int rank) {
    u64* mine = flags.of[rank];
    const u64 epoch = mine[16 + threadIdx.x] += 1;
    store_release(flags.of[threadIdx.x] + rank, epoch);
    for (int polls = 0; polls < 1 << 20 && load_acquire(mine + threadIdx.x) < epoch; ++polls) {}
  })";

TEST_F(Speed, FourRanksAsStreamsTakeLittleMoreThanABareBarrier) {
  constexpr std::size_t kRanks = 4;
  constexpr int kCalls = 200;
  using Flags = std::array<void*, kRanks>;
  auto groups = Group::threads(engine, kRanks, {.shared_bytes = 256, .timeout = Seconds(5)});
  const auto barrier = engine.compile<void(Flags, int)>({.source = kBareBarrier, .entry = "bare_barrier"});
  std::vector<OwnedStream> streams;
  std::vector<LinearTrial> trials;
  std::vector<Graph> bare;
  std::vector<Graph> ours;
  for (Group& group : groups) {
    const OwnedStream& stream = streams.emplace_back(engine);
    const LinearTrial& trial = trials.emplace_back(engine, kTinyShape, 1, LinearViews{}, &group, stream);
    const Flags flags{group.shared(0), group.shared(1), group.shared(2), group.shared(3)};
    const auto repeated = [&](auto work) {
      return stream.capture([&] {
        for (int i = 0; i < kCalls; ++i) work();
      });
    };
    bare.push_back(repeated([&] { barrier({.block = kRanks, .stream = stream}, flags, group.rank()); }));
    ours.push_back(repeated([&] { trial.call(); }));
  }

  // A first replay keeps the GPU busy while the timed one is queued.
  const auto per_call = [&](const std::vector<Graph>& graphs) {
    const auto replay = [&] {
      for (std::size_t rank = 0; rank < kRanks; ++rank) graphs[rank](streams[rank]);
    };
    replay();
    return Microseconds(streams[0].time(replay)).count() / kCalls;
  };
  std::vector<double> bare_times;
  std::vector<double> our_times;
  for (int round = 0; round < 15; ++round) {
    bare_times.push_back(per_call(bare));
    our_times.push_back(per_call(ours));
  }
  report("bare barrier, 4 ranks as streams", median(bare_times), "us");
  report("gather_linear, 4 ranks as streams", median(our_times), "us");
  EXPECT_LE(median(our_times), 1.3 * median(bare_times));
  for (const LinearTrial& trial : trials) EXPECT_TRUE(trial.is_right());
}

}  // namespace
}  // namespace shapejit::testing
