// Types, tensors, arrays, options, errors and the system's report.
#include "check.hpp"

SHAPEJIT_API int exported_by_the_host() { return 1; }

void types() {
  const std::tuple<DType, const char*, int> all[]{
      {DType::f32, "f32", 4},      {DType::bf16, "bf16", 2}, {DType::f16, "f16", 2}, {DType::f64, "f64", 8},
      {DType::boolean, "bool", 1}, {DType::u8, "u8", 1},     {DType::i8, "i8", 1},   {DType::i16, "i16", 2},
      {DType::i32, "i32", 4},      {DType::i64, "i64", 8}};
  for (const auto& [dtype, name, bytes] : all)
    CHECK(to_string(dtype) == name && parse_dtype(name) == dtype && size_of(dtype) == bytes);
  static_assert(size_of(DType::bf16) == 2);
  CHECK(parse_dtype("torch.BFloat16") == DType::bf16);
  CHECK(throws(ErrorKind::argument, [] { parse_dtype("f33"); }));

  static_assert(Device::cuda(1) == Device{Device::Kind::cuda, 1} && Device::cuda() == Device{});
  static_assert(Device::host() == Device{.kind = Device::Kind::host, .index = 0});
  CHECK(to_string(Device::cuda(1)) != to_string(Device::cuda(0)) && !to_string(Device::host()).empty());
}

void tensors() {
  const std::vector<std::int64_t> listed{2, 3};
  Dims sizes(listed);
  static_assert(Dims::kMax >= 8);
  CHECK(sizes == Dims{2, 3} && sizes.size() == 2 && Dims().size() == 0 && std::as_const(sizes)[1] == 3);
  CHECK(std::equal(sizes.begin(), sizes.end(), listed.begin(), listed.end()));
  sizes[1] = 4;
  CHECK(contiguous_strides(sizes) == Dims{4, 1} && to_string(sizes) == "[2, 4]");

  float memory[16]{};
  const Tensor whole(memory, DType::f32, sizes, Device::host());
  const Tensor turned(memory + 4, DType::f32, {4, 2}, {1, 4}, Device::host());
  CHECK(whole.data() == memory && whole.dtype() == DType::f32 && whole.device() == Device::host());
  CHECK(whole.sizes() == sizes && whole.elements() == 8 && whole.is_contiguous());
  CHECK(turned.strides() == Dims{1, 4} && !turned.is_contiguous() && whole.may_overlap(turned));
  CHECK(!whole.may_overlap(Tensor(memory + 8, DType::f32, {8}, Device::host())));
}

void arrays() {
  Array array(DType::f32, {3, 2});
  CHECK(array.dtype() == DType::f32 && array.elements() == 6 && array.get(5) == 0);
  CHECK(array.bytes().size() == 24 && std::as_const(array).bytes().size() == 24);
  array.set(2, 257);
  CHECK(array.as(DType::bf16).get(2) == 256 && array.slice(1, 2).get(0) == 257);
  array.reshape({6});
  const Arrays named{{"x", array}};
  CHECK(named.at("x").sizes() == Dims{6});
}

void errors() {
  for (const ErrorKind kind :
       {ErrorKind::argument, ErrorKind::compile, ErrorKind::unavailable, ErrorKind::device, ErrorKind::peer}) {
    const Error error(kind, "mine");
    CHECK(error.kind() == kind && static_cast<const std::runtime_error&>(error).what() == std::string("mine"));
  }
}

void options() {
  CHECK(parse_bytes("1500000") == 1500000 && parse_bytes("512M") == 512 << 20 && parse_bytes("1.5 GiB") == 3U << 29);
  CHECK(to_string(Transport::automatic) == std::string("auto") && to_string(Transport::ipc) == std::string("ipc") &&
        to_string(Transport::nccl) == std::string("nccl"));

  const Options named{.cache_dir = "mine",
                      .device = Backend::emulator,
                      .timeout = Seconds(7),
                      .log = "warn",
                      .allocator = Allocator(),
                      .plan = "generic",
                      .bundles = std::vector<std::string>(),
                      .jit = Jit::background,
                      .trace = "trace.jsonl",
                      .cache_limit = 1 << 20,
                      .transport = Transport::ipc,
                      .debug_dir = "kept"};
  const Options ordered{"mine",
                        Backend::emulator,
                        Seconds(7),
                        "warn",
                        Allocator(),
                        "generic",
                        std::vector<std::string>(),
                        Jit::background,
                        "trace.jsonl",
                        1 << 20,
                        Transport::ipc,
                        "kept"};
  for (const Options& given : {named, ordered}) {
    const Options got = Engine(given).options();
    CHECK(got.cache_dir.value().ends_with("mine") && got.device == Backend::emulator && got.timeout == Seconds(7));
    CHECK(got.log == "warn" && !got.allocator && got.plan == "generic" && got.bundles.value().empty());
    CHECK(got.jit == Jit::background && got.trace.value().ends_with("trace.jsonl") && got.cache_limit == 1U << 20);
    CHECK(got.transport == Transport::ipc && got.debug_dir.value().ends_with("kept"));
  }

  ::unsetenv("SHAPEJIT_DEVICE");
  const Options usual = Engine().options();
  CHECK(usual.device == Backend::cuda && usual.timeout == Seconds(60) && usual.jit == Jit::blocking);
  CHECK(usual.cache_limit == 2ULL << 30 && usual.transport == Transport::automatic);

  ::setenv("SHAPEJIT_DEVICE", "emulator", 1);
  ::setenv("SHAPEJIT_TIMEOUT", "2.5", 1);
  ::setenv("SHAPEJIT_JIT", "off", 1);
  ::setenv("SHAPEJIT_CACHE_LIMIT", "3M", 1);
  ::setenv("SHAPEJIT_TRANSPORT", "nccl", 1);
  const Options set = Engine().options();
  CHECK(set.device == Backend::emulator && set.timeout == Seconds(2.5) && set.jit == Jit::off);
  CHECK(set.cache_limit == 3U << 20 && set.transport == Transport::nccl);
  CHECK(Engine({.jit = Jit::blocking}).options().jit == Jit::blocking);
}

void machine() {
  const Engine engine;
  const DeviceInfo info = engine.device_info();
  CHECK(info.device == engine.current_device() && engine.device_info(info.device).name == info.name);
  CHECK(!info.name.empty() && (info.arch == "emulator" || info.arch.starts_with("sm_")));
  CHECK(info.multiprocessors > 0 && info.shared_bytes_per_block >= 48 << 10 && info.memory_bytes > 1 << 20);

  CHECK(std::ranges::count(std::string(version()), '.') == 2);
  const std::vector<Finding> findings = examine_system(engine);
  for (const char* name : {"gpu", "nvrtc", "cublaslt", "nccl", "emulator", "cache"}) {
    const auto found = std::ranges::find(findings, name, &Finding::name);
    CHECK(found != findings.end() && !found->detail.empty());
    CHECK(found->usable || found->name != "cache");
  }
}

int main() {
  machine();
  types();
  tensors();
  arrays();
  errors();
  options();
}
