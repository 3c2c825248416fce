// The service that wrote files/. Its headers are in ./include.
//   service          serves one request with each of its kernels
//   service tune     stores a winner for each operator, none of them the default, and one for a problem of its own
//   service tuned    checks that the last is known
//   service find     prints where each of its own kernels for sm_90 comes from
//   service changed  builds a built-in kernel from other source, as another release would have it
#include <iostream>

#include "check.hpp"

const KernelSpec kPlain{.source = "__global__ void plain(float* data) { *data += N * half; }",
                        .entry = "plain",
                        .constants = {{"N", 4}, {"half", 0.5F}, {"wide", 1LL << 40}, {"on", true}}};
const KernelSpec kIncluding{
    .source =
        "#include \"filters/gain.h\"\n#include <bias.h>\n"
        "template <int N> __global__ void gain(float* data) { *data = *data * kGain + BIAS + EXTRA + N; }",
    .entry = "gain<1>",
    .name = "including",
    .headers = {{"bias.h", "#define BIAS 1\n"}},
    .include_paths = {"include"},
    .options = {"-DEXTRA=2"}};
const KernelSpec kRounding{.source = "__global__ void rounding(float* data) { *data = float(T(*data + 247)); }",
                           .entry = "rounding",
                           .constants = {{"T", DType::bf16}}};
const KernelSpec kMeeting{
    .source =
        "#include \"shapejit/peers.cuh\"\n"
        "__global__ void meeting(float* data, shapejit::Peers peers) { if (peers.barrier()) *data = peers.size(); }",
    .entry = "meeting"};
const Shape kMasks{{"N", "3"}, {"H", "10"}, {"W", "10"}};

void serve(Engine& engine) {
  const Held data(engine, DType::f32, {1});
  for (const auto& [spec, expected] : {std::pair(kPlain, 2.0), {kIncluding, 10.0}, {kRounding, 256.0}}) {
    engine.compile<void(float*)>(spec)({}, data.buffer.data<float>());
    CHECK(data.read() == Numbers{expected});
  }
  const auto meeting = engine.compile<void(float*, Peers)>(kMeeting);
  auto groups = Group::threads(engine, 2, {.shared_bytes = 256});
  on_ranks(engine, groups, [&](Group& group, Stream stream) {
    const Held own(engine, DType::f32, {1});
    group.launch(meeting, {.stream = stream}, own.buffer.data<float>(), group.peers());
    CHECK(own.read(stream) == Numbers{2});
  });
  const Held masks(engine, DType::bf16, {3, 10, 10}, {1, -2}), out(engine, DType::f32, {3, 10, 10});
  gather_masks(engine, {.masks = masks.tensor, .out = out.tensor});
  CHECK(out.read() == masks.read());
}

void tune_all(Engine& engine) {
  const std::tuple<const char*, Shape, const char*> winners[]{
      {"gather_linear", {{"R", "2"}, {"B", "3"}, {"H", "8"}, {"K", "5"}}, "library"},
      {"rope_index", {{"B", "2"}, {"S", "40"}}, "tiled"},
      {"suppress_masks", kMasks, "product"},
      {"gather_masks", kMasks, "generic"},
      {"mask_iou", {{"N", "3"}, {"M", "3"}, {"H", "10"}, {"W", "10"}}, "generic"},
      {"hyena_conv", {{"D", "4"}, {"L", "8"}, {"K", "3"}, {"dtype", "f32"}}, "direct"}};
  for (const auto& [name, shape, winner] : winners) {
    const Operator& op = find_operator(name);
    const Trial trials[]{{op.explain(shape, 1, "emulator").at(0).name, true, 2}, {winner, true, 1}};
    CHECK(trials[0].name != winner && store_winner(engine, op, shape, 1, trials) == winner);
  }
  const Candidate candidates[]{{"narrow", [](Stream) {}, [] { return false; }},
                               {"wide", [](Stream) {}, [] { return true; }}};
  CHECK(tune(engine, "plain N=4", candidates) == "wide");
}

int main(int count, char** words) {
  const std::string job = count > 1 ? words[1] : "serve";
  Engine engine;
  if (job == "serve") {
    serve(engine);
  } else if (job == "tune") {
    tune_all(engine);
  } else if (job == "tuned") {
    CHECK(tuned(engine, "plain N=4") == "wide");
  } else if (job == "find") {
    for (const KernelSpec& spec : {kPlain, kIncluding, kRounding, kMeeting}) {
      const KernelRecord record = engine.build(spec, "sm_90");
      const Origin origin = record.origin;
      std::cout << record.name
                << (origin == Origin::bundle ? " bundle\n"
                    : origin == Origin::disk ? " disk\n"
                                             : " compiled\n");
    }
    CHECK(engine.stats().bundle_hits + engine.stats().disk_hits + engine.stats().compiles == 4);
  } else {
    CHECK(job == "changed");
    Shape shape = kMasks;
    shape["dtype"] = "bf16";
    KernelSpec spec = find_operator("gather_masks").explain(shape, 1, "sm_90").at(0).steps.at(0).kernel.value();
    spec.source += "// changed\n";
    CHECK(engine.build(spec, "sm_90").origin == Origin::compiled);
  }
}
