// Each operator through its struct, alone and on two ranks, and then by name.
#include "check.hpp"

constexpr double kImage = 151655, kVideo = 151656, kStart = 151652;

// Masks of 100 pixels, of which the first `area` are set.
Numbers masks_of(std::initializer_list<int> areas) {
  Numbers pixels;
  for (const int area : areas) {
    for (int i = 0; i < 100; ++i) pixels.push_back(i < area ? 1 : -1);
  }
  return pixels;
}

void linear(Engine& engine) {
  const Held x(engine, DType::f32, {2, 3, 8}, {1, 2}), weight(engine, DType::f32, {5, 16}, {3, 1});
  const Held bias(engine, DType::f32, {5}, {2}), out(engine, DType::f32, {3, 5}), again(engine, DType::f32, {3, 5});
  gather_linear(engine,
                {.x = x.tensor, .weight = weight.tensor, .bias = bias.tensor, .out = out.tensor, .group = nullptr});
  gather_linear(engine, GatherLinear{x.tensor, weight.tensor, bias.tensor, again.tensor, nullptr}, nullptr);
  CHECK(out.read() == Numbers(15, 42) && again.read() == out.read());
  CHECK(throws(ErrorKind::argument,
               [&] { gather_linear(engine, {.x = x.tensor, .weight = bias.tensor, .out = out.tensor}); }));
  const PlanRecord record = engine.plans().at(0);
  CHECK(record.op == "gather_linear" && !record.plan.empty());

  // This plan needs workspace.
  int allocations = 0;
  Engine hosted({.allocator =
                     [&](std::size_t bytes, Device device, Stream stream) {
                       ++allocations;
                       return engine.workspace(bytes, stream, device);
                     },
                 .plan = "library"});
  const Held third(engine, DType::f32, {3, 5});
  gather_linear(hosted, {.x = x.tensor, .weight = weight.tensor, .bias = bias.tensor, .out = third.tensor});
  CHECK(third.read() == out.read() && hosted.plans().at(0).plan == "library" && allocations > 0);
}

void rope(Engine& engine) {
  using Clock = RopeConvention::Clock;
  static_assert(kMostRopeHostValues >= 896);
  const RopeConvention first{.clock = Clock::seconds,
                             .image_frames = false,
                             .by_token_type = false,
                             .split_videos = false,
                             .resume_after_side = false,
                             .unpadded_delta = false,
                             .padding = 1};
  CHECK(first == RopeConvention{} && first == rope_convention("qwen2.5-vl"));
  CHECK(rope_convention("qwen2.5-vl@5.17") == RopeConvention{Clock::whole_seconds, true, true, false, true, true, 0});
  CHECK(rope_convention("qwen2.5-vl@5.27") == RopeConvention{Clock::interval, true, true, false, false, true, 0});
  CHECK(rope_convention("qwen2-vl").clock == Clock::frames && rope_convention("qwen3-vl").split_videos);

  const Held ids(engine, DType::i64, {1, 8}, {0, kStart, kImage, kImage, kStart, kVideo, kVideo, 7});
  const Held images(engine, DType::i64, {1, 3}, {1, 2, 4}), videos(engine, DType::i64, {1, 3}, {2, 2, 2});
  const Held seconds(engine, DType::f32, {1}, {1.5}), mask(engine, DType::i64, {1, 8}, {0, 1, 1, 1, 1, 1, 1, 1});
  const RopeIndex usual{.input_ids = ids.tensor,
                        .image_grid_thw = images.tensor,
                        .video_grid_thw = videos.tensor,
                        .second_per_grid_ts = seconds.tensor,
                        .attention_mask = mask.tensor,
                        .positions = ids.tensor,
                        .deltas = ids.tensor};
  const RopeIndex named{.input_ids = ids.tensor,
                        .image_grid_thw = images.tensor,
                        .video_grid_thw = videos.tensor,
                        .second_per_grid_ts = seconds.tensor,
                        .attention_mask = mask.tensor,
                        .spatial_merge_size = 2,
                        .image_token_id = 151655,
                        .video_token_id = 151656,
                        .vision_start_token_id = 151652,
                        .tokens_per_second = 2,
                        .convention = first,
                        .token_types = std::nullopt,
                        .positions = ids.tensor,
                        .deltas = ids.tensor};
  const RopeIndex ordered{ids.tensor, images.tensor, videos.tensor, seconds.tensor, mask.tensor,
                          2,          151655,        151656,        151652,         2,
                          first,      std::nullopt,  ids.tensor,    ids.tensor};
  for (RopeIndex call : {usual, named, ordered}) {
    const Held positions(engine, DType::i64, {3, 1, 8}), deltas(engine, DType::i64, {1, 1});
    call.positions = positions.tensor;
    call.deltas = deltas.tensor;
    rope_index(engine, call);
    engine.check();
    CHECK(positions.read() == Numbers{1, 0, 1, 1, 3, 4, 7, 8, 1, 0, 1, 1, 3, 4, 4, 8, 1, 0, 1, 2, 3, 4, 4, 8});
    CHECK(deltas.read() == Numbers{1});
    const Held larger(engine, DType::i64, {1, 3}, {1, 4, 4});
    call.image_grid_thw = larger.tensor;
    rope_index(engine, call, nullptr);
    CHECK(throws(ErrorKind::argument, [&] { engine.check(nullptr, engine.current_device()); }));
  }
}

void masks(Engine& engine) {
  static_assert(kNoObjectLogit == -10);
  const Held in(engine, DType::f32, {3, 10, 10}, masks_of({100, 70, 10})), scores(engine, DType::f32, {3}, {4, 5, 6});
  const Held last(engine, DType::i64, {3}, {2, 5, 7}), out(engine, DType::f32, {3, 10, 10}),
      out_scores(engine, DType::f32, {3});
  const Held suppressed(engine, DType::boolean, {3}), areas(engine, DType::i64, {3}), iou(engine, DType::f32, {3, 3});
  const std::int64_t own[]{3};
  const ObjectCounts counts = own;
  CHECK(gathered_sizes(in.tensor, counts, nullptr) == Dims{3, 10, 10});
  CHECK(gathered_sizes(in.tensor, std::nullopt, nullptr, "mine") == Dims{3, 10, 10});

  gather_masks(engine, GatherMasks{in.tensor, scores.tensor, counts, out.tensor, out_scores.tensor, nullptr});
  CHECK(out.read() == in.read() && out_scores.read() == scores.read());

  suppress_masks(
      engine, {.masks = in.tensor, .last_occluded = last.tensor, .out = out.tensor, .suppressed = suppressed.tensor});
  CHECK(suppressed.read() == Numbers{0, 1, 0} && out.read()[100] == kNoObjectLogit && out.read()[0] == 1);
  suppress_masks(engine, {.masks = in.tensor,
                          .scores = scores.tensor,
                          .num_obj_per_gpu = counts,
                          .last_occluded = last.tensor,
                          .iou_threshold = 0.7F,
                          .reverse = true,
                          .out = out.tensor,
                          .out_scores = out_scores.tensor,
                          .suppressed = suppressed.tensor,
                          .areas = areas.tensor,
                          .group = nullptr});
  CHECK(suppressed.read() == Numbers{1, 0, 0} && areas.read() == Numbers{100, 70, 10});
  suppress_masks(engine,
                 SuppressMasks{in.tensor, scores.tensor, counts, last.tensor, 0.05F, false, out.tensor,
                               out_scores.tensor, suppressed.tensor, areas.tensor, nullptr},
                 nullptr);
  CHECK(suppressed.read() == Numbers{0, 1, 1});

  mask_iou(engine, {.a = in.tensor, .b = in.tensor, .out = iou.tensor});
  CHECK(iou.read()[0] == 1 && iou.read()[1] == 0.7F && iou.read()[2] == 0.1F);
  mask_iou(engine, MaskIou{in.tensor, out.tensor, iou.tensor}, nullptr);
  CHECK(iou.read()[1] == 0 && iou.read()[3] == 0.7F);
}

// All four channels of each time hold its value.
Numbers over_channels(const Numbers& times) {
  Numbers all;
  for (const double value : times) all.insert(all.end(), 4, value);
  return all;
}

void hyena(Engine& engine) {
  const Held x1(engine, DType::f32, {1, 4, 8}, {2}), ones(engine, DType::f32, {1, 4, 8}, {1});
  const Held h(engine, DType::f32, {2, 3}, {1, 2, 4}), bias(engine, DType::f32, {4}, {10}),
      out(engine, DType::f32, {1, 8, 4});
  hyena_conv(engine, {.x1 = x1.tensor,
                      .x2 = ones.tensor,
                      .v = ones.tensor,
                      .h = h.tensor,
                      .bias = bias.tensor,
                      .num_groups = 2,
                      .group_dim = 2,
                      .out = out.tensor});
  CHECK(out.read() == over_channels({22, 26, 34, 34, 34, 34, 34, 34}));
  hyena_conv(engine,
             HyenaConv{x1.tensor, ones.tensor, ones.tensor, h.tensor, bias.tensor, 2, 2, out.tensor, nullptr, false,
                       true, false},
             nullptr);
  CHECK(out.read() == over_channels({28, 32, 34, 34, 34, 34, 34, 34}));
}

void across_ranks(Engine& engine) {
  auto groups = Group::threads(engine, 2);
  on_ranks(engine, groups, [&](Group& group, Stream stream) {
    const double own = group.rank() + 1;
    const Held x(engine, DType::f32, {3, 8}, {own}), weight(engine, DType::f32, {5, 16}, {1});
    const Held bias(engine, DType::f32, {5}, {1}), y(engine, DType::f32, {3, 5});
    gather_linear(engine,
                  {.x = x.tensor, .weight = weight.tensor, .bias = bias.tensor, .out = y.tensor, .group = &group},
                  stream);
    CHECK(y.read(stream) == Numbers(15, 25));

    const std::int64_t counts[]{1, 1};
    const Held mask(engine, DType::f32, {1, 10, 10}, {own}), score(engine, DType::f32, {1}, {own});
    const Held all(engine, DType::f32, gathered_sizes(mask.tensor, counts, &group)), scores(engine, DType::f32, {2});
    gather_masks(engine,
                 {.masks = mask.tensor,
                  .scores = score.tensor,
                  .num_obj_per_gpu = counts,
                  .out = all.tensor,
                  .out_scores = scores.tensor,
                  .group = &group},
                 stream);
    CHECK(all.read(stream)[99] == 1 && all.read(stream)[100] == 2 && scores.read(stream) == Numbers{1, 2});

    const Held v(engine, DType::f32, {1, 4, 4}, {own}), ones(engine, DType::f32, {1, 4, 4}, {1});
    const Held h(engine, DType::f32, {2, 3}, {1, 2, 4}), out(engine, DType::f32, {1, 4, 4});
    hyena_conv(engine,
               {.x1 = ones.tensor,
                .x2 = ones.tensor,
                .v = v.tensor,
                .h = h.tensor,
                .bias = std::nullopt,
                .num_groups = 2,
                .group_dim = 2,
                .out = out.tensor,
                .group = &group,
                .zigzag = false,
                .flip_taps = false,
                .sharded_filter = false},
               stream);
    CHECK(out.read(stream) == over_channels(own == 1 ? Numbers{1, 3, 7, 7} : Numbers{8, 10, 14, 14}));
    hyena_conv(engine,
               {.x1 = ones.tensor,
                .x2 = ones.tensor,
                .v = v.tensor,
                .h = h.tensor,
                .num_groups = 2,
                .group_dim = 2,
                .out = out.tensor,
                .group = &group},
               stream);
    CHECK(out.read(stream) == over_channels(own == 1 ? Numbers{1, 3, 13, 11} : Numbers{8, 10, 14, 14}));
    engine.check(stream);
  });
}

void by_name(Engine& engine) {
  const std::pair<const char*, Shape> problems[]{
      {"gather_linear", {{"R", "2"}, {"B", "3"}, {"H", "8"}, {"K", "5"}}},
      {"rope_index", {{"B", "2"}, {"S", "40"}}},
      {"suppress_masks", {{"N", "3"}, {"H", "10"}, {"W", "10"}}},
      {"gather_masks", {{"N", "3"}, {"H", "10"}, {"W", "10"}}},
      {"mask_iou", {{"N", "3"}, {"M", "3"}, {"H", "10"}, {"W", "10"}}},
      {"hyena_conv", {{"D", "4"}, {"L", "8"}, {"K", "3"}, {"dtype", "f32"}}}};
  for (auto [name, shape] : problems) {
    const Operator& op = find_operator(name);
    CHECK(op.name == name && has(op.keys, "dtype=") && std::ranges::count(operators(), &op) == 1);
    const std::vector<PlanInfo> plans = op.explain(shape, 1, "sm_90");
    CHECK(!plans.at(0).name.empty() && !plans[0].generic && std::ranges::any_of(plans, &PlanInfo::generic));
    CHECK(plans[0].workspace_bytes >= 0 && plans[0].bytes_to_peers == 0);
    const StepInfo& step = plans[0].steps.at(0);
    CHECK(!step.summary.empty() && has(specialised_source(step.kernel.value()), "constexpr"));

    Arrays inputs;
    op.complete(shape, inputs, 1);
    Arrays outputs = op.outputs(shape, 0, 1);
    Arrays wrong = outputs;
    for (auto& [key, array] : wrong) array.set(0, 77);
    CHECK(!op.verify(shape, inputs, wrong, 0, 1).ok());
    std::map<std::string, Buffer> buffers;
    Tensors tensors;
    for (const Arrays& arrays : {op.shard(shape, inputs, 0, 1), outputs}) {
      for (const auto& [key, array] : arrays) {
        const Buffer& buffer = buffers.try_emplace(key, engine, array.bytes().size()).first->second;
        buffer.upload(array.bytes());
        tensors.emplace(key, buffer.tensor(array.dtype(), array.sizes()));
      }
    }
    op.call(engine, shape, tensors, nullptr, nullptr);
    for (auto& [key, array] : outputs) buffers.at(key).download(array.bytes());
    const Verdict verdict = op.verify(shape, inputs, outputs, 0, 1);
    CHECK(verdict.ok() && verdict.error <= verdict.tolerance && verdict.checked > 0 &&
          verdict.checked <= verdict.total);
  }
  CHECK(find_operator("gather_linear").explain(problems[0].second, 2, "90").at(0).bytes_to_peers == 3 * 8 * 4);
  CHECK(throws(ErrorKind::argument, [] { find_operator("no_such_operator"); }));
  CHECK(arch_name("9.0") == "sm_90" && arch_name("80") == "sm_80" && arch_name("emulator") == "emulator");

  const Shape viewed{{"x.strides", "48,16,1"}, {"x.offset", "4"}, {"out.base", "x"}, {"heap_bytes", "65536"}};
  const std::map<std::string, View> views = views_of(viewed);
  CHECK(views.at("x").strides == Dims{48, 16, 1} && views.at("x").offset == 4 && views.at("out").base == "x");
  CHECK(group_options_of(viewed).heap_bytes == 65536);

  CHECK(Verdict{1, 2, 3, 4}.ok() && !Verdict{.error = 2, .tolerance = 1, .checked = 3, .total = 4}.ok());
  CHECK(View{Dims{1}, 2, "x"}.offset == View{.strides = Dims{1}, .offset = 2, .base = "x"}.offset);
  const PlanInfo mine{.name = "mine",
                      .steps = {{.summary = "step", .kernel = {}}},
                      .workspace_bytes = 1,
                      .bytes_to_peers = 2,
                      .generic = true};
  CHECK(PlanInfo{"mine", {StepInfo{"step", {}}}, 1, 2, true}.bytes_to_peers == mine.bytes_to_peers);
}

int main() {
  Engine engine;
  linear(engine);
  rope(engine);
  masks(engine);
  hyena(engine);
  across_ranks(engine);
  by_name(engine);
}
