// How long a call holds its caller with jit=background and the generic plans stored.
#include <iostream>
#include <random>

#include "cli/operands.hpp"
#include "core/text.hpp"
#include "support/backends.hpp"
#include "support/listed.hpp"
#include "support/ranks.hpp"

namespace shapejit::testing {
namespace {

using detail::text;

constexpr const char* kListed = R"(
  {"op": "gather_linear", "R": 1, "B": 1, "H": 8, "K": 8, "dtype": "bf16"}
  {"op": "rope_index", "B": 1, "S": 1}
  {"op": "suppress_masks", "N": 1, "H": 1, "W": 1}
  {"op": "hyena_conv", "D": 1, "L": 1})";

constexpr const char* kSpin = R"(
  __global__ void spin(long long cycles) { for (const long long end = clock64() + cycles; clock64() < end;) {} })";

// Every number gives other sizes, and so for gather_linear and suppress_masks other kernels.
std::string random_line(const std::string& op, int number, std::mt19937_64& random) {
  const auto up_to = [&](unsigned most) { return random() % most + 1; };
  const auto keys = [&] {
    if (op == "gather_linear")
      return text(R"("R": {}, "B": {}, "H": {}, "K": {}, "dtype": "bf16")", up_to(8), up_to(32), up_to(40) * up_to(4),
                  9 + number);
    if (op == "rope_index") return text(R"("B": {}, "S": {})", up_to(8), 100 + number + up_to(1U << up_to(13)));
    if (op == "suppress_masks")
      return text(R"("N": {}, "H": 7, "W": {})", up_to(number % 4 == 0 ? 160 : 60), 2 + number);
    const auto length = 2 + number + up_to(1U << up_to(15));
    return text(R"("D": {}, "L": {}, "K": {})", up_to(4), length, number % 2 == 0 ? length : up_to(1U << up_to(8)));
  };
  return text(R"({{"op": "{}", {}}})", op, keys());
}

// A shape with its operands, which has been called some times.
class TimedCall {
 public:
  TimedCall(Engine& engine, const std::string& line, Stream stream)
      : engine_(engine), stream_(stream), problem_(listed(line)), op_(find_operator(problem_.op)) {
    op_.complete(problem_.shape, inputs_, 1);
    operands_.emplace(engine, problem_.shape, inputs_, op_.outputs(problem_.shape, 0, 1), stream);
  }

  // The milliseconds for which it held this thread.
  double call() {
    const auto start = std::chrono::steady_clock::now();
    op_.call(engine_, problem_.shape, operands_->tensors(), nullptr, stream_);
    const Seconds held = std::chrono::steady_clock::now() - start;
    engine_.check(stream_);
    return held.count() * 1e3;
  }

  bool is_right() { return op_.verify(problem_.shape, inputs_, operands_->download(stream_), 0, 1).ok(); }

 private:
  Engine& engine_;
  Stream stream_;
  ListedShape problem_;
  const Operator& op_;
  Arrays inputs_;
  std::optional<cli::Operands> operands_;
};

// By operator, the times of each shape's first call and then of those that load its exact plan.
std::map<std::string, std::vector<double>> serve(Engine& engine, int shapes, const std::function<void()>& before_each) {
  const OwnedStream stream(engine);
  std::mt19937_64 random(1);
  std::map<std::string, std::vector<double>> times;
  std::vector<std::pair<std::string, std::unique_ptr<TimedCall>>> calls;
  for (const char* op : {"gather_linear", "rope_index", "suppress_masks", "hyena_conv"}) {
    for (int number = 0; number < shapes; ++number) {
      TimedCall& call =
          *calls.emplace_back(op, std::make_unique<TimedCall>(engine, random_line(op, number, random), stream)).second;
      before_each();
      times[op].push_back(call.call());
      EXPECT_TRUE(call.is_right()) << op << " " << number;
    }
  }
  EXPECT_GE(engine.stats().generic_launches, static_cast<unsigned>(2 * shapes));
  engine.wait_for_compiles();
  for (auto& [op, call] : calls) {
    auto generic = UINT64_MAX;
    for (int i = 0; i < 8 && std::exchange(generic, engine.stats().generic_launches) != engine.stats().generic_launches;
         ++i) {
      before_each();
      times[op].push_back(call->call());
    }
    EXPECT_TRUE(call->is_right()) << op;
  }
  EXPECT_EQ(served_by(engine, "generic"), 0);
  return times;
}

double report_worst(const std::string& what, std::vector<double> times) {
  const auto worst = std::ranges::max_element(times) - times.begin();
  std::ranges::sort(times);
  std::cout << text("{:>10.2f} ms  worst call (number {} of {}; next {:.2f}, median {:.2f}), {}\n", times.back(),
                    worst + 1, times.size(), times[times.size() - 2], times[times.size() / 2], what);
  return times.back();
}

void measure(Engine& engine, const std::filesystem::path& bundle) {
  const auto cold = [&](Jit jit) { return Engine({.cache_dir = fresh_folder(), .bundles = {{bundle}}, .jit = jit}); };

  Engine idle = cold(Jit::background);
  const auto times = serve(idle, 200, [] {});
  Engine blocking = cold(Jit::blocking);
  const double compile = TimedCall(blocking, R"({"op": "hyena_conv", "D": 1, "L": 1000})", nullptr).call();
  std::cout << text("{:>10.2f} ms  a blocking compile of hyena_conv's smallest transform\n", compile);
  for (const auto& [op, held] : times)
    EXPECT_LT(report_worst(op + " on an idle GPU", held), op == "hyena_conv" ? compile / 10 : 5);

  // A load waits for running kernels, so these are only reported.
  Engine busy = cold(Jit::background);
  const OwnedStream other(busy);
  const auto spin = engine.compile<void(long long)>({.source = kSpin, .entry = "spin"});
  const auto keep_busy = [&] {
    busy.check(other);
    spin({.stream = other}, 20'000'000);
  };
  keep_busy();
  const double kernel = other.time(keep_busy).count() * 1e3;
  for (const auto& [op, held] : serve(busy, 10, keep_busy))
    report_worst(text("{} beside kernels of {:.0f} ms", op, kernel), held);
}

using Stalls = OnGpu;

TEST_F(Stalls, NoNewShapeHoldsItsCallerForFiveMilliseconds) {
  const auto bundle = run_folder() / "generic-plans";
  in_processes(1, [&](int, const AllGather&) {
    std::filesystem::remove_all(bundle);  // SHAPEJIT_TEST_FOLDER keeps an earlier run's
    std::filesystem::rename(bundle_of(engine, kListed), bundle);
  });
  // In a process that has opened neither NVRTC nor a module, as a server that starts from a bundle has not.
  in_processes(1, [&](int, const AllGather&) { measure(engine, bundle); });
}

}  // namespace
}  // namespace shapejit::testing
