// Kernels of one's own: compiling, launching, graphs, the log, tuning and groups.
#include <barrier>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "check.hpp"

const KernelSpec kScale{.source = R"(
#include "shapejit/common/order.cuh"
#include "one.h"
#include "two.h"
__global__ void scale(const float* from, float* to, int by) {
  shapejit::wait_for_predecessor();
  shapejit::spin();
  const int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  const bool as_given = a && b == 2 && c == -3 && d == 4 && e == -5 && f == 6 && g == 0.5f && h == 0.25 &&
                        ONE + TWO == THREE && sizeof(T) == 2 && float(shapejit::f16(1.5f)) == 1.5f;
  if (i < N) to[i] = as_given ? float(T(from[i])) * by : shapejit::not_a_number();
})",
                        .entry = "scale",
                        .constants = {{"N", 8},
                                      {"a", true},
                                      {"b", 2U},
                                      {"c", -3L},
                                      {"d", 4UL},
                                      {"e", -5LL},
                                      {"f", 6ULL},
                                      {"g", 0.5F},
                                      {"h", 0.25},
                                      Constant{.name = "T", .value = Constant::Value(DType::bf16)}},
                        .name = "mine",
                        .headers = {{"one.h", "#define ONE 1\n"}},
                        .include_paths = {"headers"},
                        .options = {"-DTHREE=3"},
                        .arch_specific = false};
using Scale = void(const float*, float*, int);

void launches(Engine& engine) {
  std::vector<LogLevel> levels;
  const LogHandler before = set_log_handler([&](LogLevel level, std::string_view message) {
    if (level != LogLevel::debug && has(message, "mine")) levels.push_back(level);
  });
  const Kernel<Scale> scale = engine.compile<Scale>(kScale, engine.current_device());
  CHECK(!before && set_log_handler({}) && levels.at(0) == LogLevel::info);
  const KernelRecord record = engine.kernels().at(0);
  CHECK(record.name == "mine" && record.arch == engine.device_info().arch && record.key.size() == 32);
  CHECK(std::filesystem::exists(record.path) && record.origin == Origin::compiled && record.bytes > 0 &&
        record.milliseconds > 0);
  const Stats stats = engine.stats();
  CHECK(stats.compiles == 1 && stats.disk_hits == 0 && stats.generic_launches == 0 && stats.bundle_hits == 0);
  CHECK(scale.occupancy(64) > 0 && scale.occupancy(64, 1024) > 0 && Kernel<Scale>::kParameters.size() == 3);
  CHECK((scale.native_handle() == nullptr) == (engine.current_device() == Device::host()));
  CHECK(has(specialised_source(kScale), "constexpr int N = 8;"));

  static_assert(Dim3().count() == 1 && Dim3(2, 3, 4).count() == 24 && Dim3(2, 3).x == 2 && Dim3(2, 3).y == 3 &&
                Dim3(2).z == 1);
  const Held from(engine, DType::f32, {8}, {1}), to(engine, DType::f32, {8});
  const float* in = from.buffer.data<float>();
  float* out = to.buffer.data<float>();
  CHECK(to.buffer.bytes() == 32 && to.buffer.data() == out && Buffer(engine, 4, engine.current_device()).bytes() == 4);
  const OwnedStream stream(engine, engine.current_device());
  scale({.grid = {2, 2}, .block = 2, .shared_bytes = 16, .cluster = 1, .dependent = true, .stream = stream}, in, out,
        2);
  CHECK(to.read(stream) == Numbers(8, 2));
  const Launch where{2, 4, 0, 1, false, stream};
  CHECK(stream.time([&] { scale(where, in, out, 3); }) > Seconds(0) && to.read(stream) == Numbers(8, 3));

  const Graph graph = stream.capture([&] {
    CHECK(engine.capturing(stream));
    scale(where, out, out, 2);
  });
  CHECK(!engine.capturing(stream, engine.current_device()) && to.read(stream) == Numbers(8, 3));
  graph(stream);
  graph(stream);
  CHECK(to.read(stream) == Numbers(8, 12));
  {
    const std::shared_ptr<void> scratch = engine.workspace(32, stream);
    scale(where, in, static_cast<float*>(scratch.get()), 2);
    scale(where, static_cast<float*>(scratch.get()), out, 2);
  }
  CHECK(to.read(stream) == Numbers(8, 4));

  const UntypedKernel untyped = engine.compile_untyped(kScale);
  const std::vector<Parameter> parameters = untyped.parameters();
  CHECK(parameters.size() == 3 && untyped.parameter_codes().size() == 3 && untyped.occupancy(64) > 0);
  CHECK(parameters[0].kind == Parameter::Kind::floating && parameters[0].is_pointer && parameters[0].points_to_const);
  CHECK(parameters[2].kind == Parameter::Kind::integer && parameters[2].bytes == 4 && !parameters[2].is_pointer);
  CHECK(to_string(parameters[2]) == to_string(Parameter{Parameter::Kind::integer, 4, false, false}));
  CHECK(
      to_string(parameters[2]) !=
      to_string(Parameter{.kind = Parameter::Kind::other, .bytes = 4, .is_pointer = false, .points_to_const = false}));
  int by = 5;
  void* arguments[]{&in, &out, &by};
  untyped(where, arguments);
  CHECK(to.read(stream) == Numbers(8, 5));

  CHECK(throws(ErrorKind::argument, [&] { engine.compile<void(float*)>(kScale); }));
  CHECK(throws(ErrorKind::compile, [&] { engine.build({"nonsense", "broken"}, "sm_90"); }));
  const KernelSpec ordered{"__global__ void k() { static_assert(N + ONE + TWO == 4); }",
                           "k",
                           {{"N", 1}},
                           "ordered",
                           {},
                           {"headers"},
                           {"-DONE=1", "-DTWO=2"},
                           true};
  CHECK(engine.build(ordered, "9.0").arch == "sm_90a");

  const AsyncKernel<Scale>::Fallback refuse = [](const Launch&, const float* const&, float* const&, const int&) {
    CHECK(false);
  };
  const AsyncKernel<Scale> later = compile_async<Scale>(engine, kScale, refuse, engine.current_device());
  engine.wait_for_compiles();
  const AsyncKernel<Scale>::Exact exact = later.wait();
  exact(where, in, out, 2);
  later(where, out, out, 3);
  CHECK(later.ready() && to.read(stream) == Numbers(8, 6));

  Engine stored({.cache_dir = "cache", .jit = Jit::off});
  stored.compile<Scale>(kScale);
  CHECK(stored.kernels().at(0).origin == Origin::disk && stored.stats().disk_hits == 1);
  const KernelSpec absent{.source = "__global__ void absent(const float*, float*, int) {}", .entry = "absent"};
  CHECK(throws(ErrorKind::unavailable, [&] { stored.compile<Scale>(absent); }));
  set_log_handler([&](LogLevel level, std::string_view) { levels.push_back(level); });
  const auto never = compile_async<Scale>(stored, absent, scale);
  never(where, in, out, 7);
  set_log_handler({});
  CHECK(!never.ready() && to.read(stream) == Numbers(8, 7) && std::ranges::count(levels, LogLevel::warning) == 1);

  const auto is_right = [&] { return to.read() == Numbers(8, 2); };
  const auto queue = [&](int factor) {
    return [&, factor](Stream on) { scale({.block = 8, .stream = on}, in, out, factor); };
  };
  const Candidate candidates[]{{"wrong", queue(1), is_right},
                               {.name = "right", .queue = queue(2), .is_right = is_right}};
  CHECK(!tuned(engine, "scale") && tune(engine, "scale", candidates) == "right");
  CHECK(tuned(engine, "scale", engine.current_device()) == "right");
  CHECK(throws(ErrorKind::device, [&] { tune(engine, "none", std::span(candidates, 1), engine.current_device()); }));
}

void tensor_maps(Engine& engine) {
  static_assert(sizeof(TensorMap) == 128 && alignof(TensorMap) == 128);
  const Held matrix(engine, DType::f32, {8, 32});
  const std::string arch = engine.device_info().arch;
  if (arch == "emulator" || std::stoi(arch.substr(3)) < 90) {
    CHECK(throws(ErrorKind::unavailable, [&] { make_tensor_map(engine, matrix.tensor, {4, 8}); }));
    return;
  }
  for (const Swizzle swizzle : {Swizzle::none, Swizzle::bytes32, Swizzle::bytes64, Swizzle::bytes128})
    CHECK(make_tensor_map(engine, matrix.tensor, {4, 8}, swizzle).opaque != TensorMap{}.opaque);
}

void shared_memory(Engine& engine) {
  const auto sum = engine.compile<void(float*, Peers, float*)>({.source = R"(
#include "shapejit/peers.cuh"
__global__ void sum(float* data, shapejit::Peers peers, float* first) {
  *peers.shared<float>(peers.rank()) = *data;
  if (!peers.barrier()) return;
  for (int rank = 0; rank < peers.size(); ++rank) *data += *peers.shared<float>(rank);
  *data += 100 * *first;
})",
                                                                .entry = "sum"});
  const Device devices[]{engine.current_device(), engine.current_device()};
  auto groups = Group::threads(engine, devices,
                               {.device = std::nullopt,
                                .heap_bytes = 1 << 16,
                                .shared_bytes = 256,
                                .timeout = Seconds(60),
                                .sharing = Sharing::automatic,
                                .transport = Transport::ipc});
  on_ranks(engine, groups, [&](Group& group, Stream stream) {
    CHECK(&group == &groups[group.rank()] && group.size() == 2 && group.device() == devices[0] &&
          group.max_blocks() > 0);
    CHECK(group.transport() == Transport::ipc && !group.transport_reason().empty() && group.peers().table != nullptr);
    CHECK(group.sharing() == Sharing::vmm || group.sharing() == Sharing::legacy_ipc);
    const Held data(engine, DType::f32, {1}, {group.rank() + 1.0});
    group.refuse(stream);
    group.barrier(stream);
    group.launch(sum, {.stream = stream}, data.buffer.data<float>(), group.peers(),
                 static_cast<float*>(group.shared(0)));
    CHECK(data.read(stream) == Numbers{104.0 + group.rank()});
    group.check();
  });
  on_ranks(engine, groups, [&](Group& group, Stream stream) {
    CHECK(throws(ErrorKind::peer, [&] {
      group.rank() == 0 ? group.refuse(stream) : group.barrier(stream);
      engine.check(stream);
      group.check();
    }));
  });
}

// Ranks that share a GPU cannot use NCCL, so these are emulated.
void other_groups() {
  Engine engine({.device = Backend::emulator});
  std::barrier meeting(2);
  std::span<const std::byte> offers[2];
  const auto join = [&](int rank) {
    const AllGather all_gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
      offers[rank] = mine;
      meeting.arrive_and_wait();
      std::ranges::copy(offers[1], std::ranges::copy(offers[0], all.begin()).out);
      meeting.arrive_and_wait();
    };
    Group group(engine, rank, 2, all_gather,
                GroupOptions{Device::host(), 1 << 16, 0, Seconds(60), Sharing::automatic, Transport::nccl});
    group.barrier();
    engine.check();
    CHECK(group.rank() == rank && group.transport() == Transport::nccl);
    meeting.arrive_and_wait();
  };
  auto other = std::async(std::launch::async, join, 1);
  join(0);
  other.get();
  CHECK(GroupOptions{}.heap_bytes == 32 << 20 && GroupOptions{}.shared_bytes == 0);
  CHECK(throws(ErrorKind::argument,
               [&] { Group::from_nccl(engine, static_cast<ncclComm*>(nullptr), {.heap_bytes = 1 << 16}); }));
}

int main() {
  std::filesystem::create_directory("headers");
  std::ofstream("headers/two.h") << "#define TWO 2\n";
  Engine cold({.cache_dir = "cache", .log = "info"});
  launches(cold);
  Engine engine({.log = "warn"});
  tensor_maps(engine);
  shared_memory(engine);
  other_groups();
}
