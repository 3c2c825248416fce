#include <fstream>
#include <random>

#include "core/files.hpp"
#include "core/text.hpp"
#include "deploy/required_kernels.hpp"
#include "support/backends.hpp"
#include "support/listed.hpp"
#include "support/ranks.hpp"
#include "support/small_kernel.hpp"

namespace shapejit::testing {
namespace {

using detail::text;

// With nothing stored and jit off, a call is traced and then refused before it touches its tensors.
struct Traces : ::testing::Test {
  ListedShape traced(const std::function<void()>& call) {
    std::filesystem::remove(file);
    const std::string log =
        stderr_of([&] { EXPECT_THAT(error_of(ErrorKind::unavailable, call), HasSubstr("not precompiled")); });
    EXPECT_EQ(log, "");  // which is where a line with other plans than its call's is reported
    return ShapeList::read(file).shapes().front();
  }

  static Tensor at(std::intptr_t address, DType dtype, const Dims& sizes, const std::optional<Dims>& strides = {}) {
    return {std::bit_cast<void*>(address), dtype, sizes, strides.value_or(contiguous_strides(sizes)), Device::host()};
  }

  std::filesystem::path file = fresh_folder() / "logs" / "trace.jsonl";
  Engine engine{{.cache_dir = fresh_folder(), .device = Backend::emulator, .jit = Jit::off, .trace = file}};
};

TEST_F(Traces, RandomViewsAreTracedWithAllThatTheirPlansDependOn) {
  std::mt19937_64 random(21);
  for (const char* line : {R"({"op": "gather_linear", "R": 2, "B": 3, "H": 16, "K": 8})",
                           R"({"op": "rope_index", "B": 2, "S": 40, "mask": "bool", "dtype": "i32"})",
                           R"({"op": "suppress_masks", "N": 3, "H": 2, "W": 8, "dtype": "f16"})",
                           R"({"op": "gather_masks", "N": 1, "H": 1, "W": 8})",
                           R"({"op": "mask_iou", "N": 3, "M": 2, "H": 1, "W": 8, "b_dtype": "bool"})",
                           R"({"op": "hyena_conv", "D": 4, "L": 16, "K": 3})",
                           R"({"op": "hyena_conv", "D": 4, "L": 400, "h_dtype": "f32", "flip_taps": true})"}) {
    ListedShape problem = listed(line);
    const Operator& op = find_operator(problem.op);
    Arrays arrays;
    op.complete(problem.shape, arrays, 1);
    arrays.merge(op.outputs(problem.shape, 0, 1));
    std::set<std::string> problems;
    std::set<Shape> lines;
    for (int attempt = 0; attempt < 60; ++attempt) {
      Tensors tensors;
      for (const auto& [name, array] : arrays) {
        Dims strides = array.sizes();
        std::int64_t stride = random() % 8 == 0 ? 2 : 1;
        for (std::size_t axis = strides.size(); axis-- > 0;) {
          strides[axis] = stride;
          stride = stride * array.sizes()[axis] + (random() % 4 == 0 ? static_cast<std::int64_t>(random() % 9) : 0);
        }
        const auto offset = random() % 4 == 0 ? static_cast<std::int64_t>(random() % 9) * size_of(array.dtype()) : 0;
        tensors.emplace(name, at((std::ssize(tensors) + 1) * 0x100000 + offset, array.dtype(), array.sizes(), strides));
      }
      const ListedShape found = traced([&] { op.call(engine, problem.shape, tensors, nullptr, nullptr); });
      problems.insert(op.planner->problem_from_shape(found.shape, 1));
      lines.insert(found.shape);
    }
    EXPECT_GE(lines.size(), 2U) << line;
    // The strides of rope_index come with the launch.
    EXPECT_EQ(problems.size() == 1, problem.op == "rope_index") << line;
  }
}

TEST_F(Traces, MasksOfAnyRankAndRulesOfNoPresetHaveALine) {
  const Tensor masks = at(0x1000, DType::f32, {3, 2, 2, 4}, Dims{64, 20, 8, 1});
  const ListedShape in_place = traced([&] { gather_masks(engine, {.masks = masks, .out = masks}); });
  EXPECT_EQ(in_place.shape.at("W"), "16");
  EXPECT_EQ(in_place.shape.at("out.base"), "masks");

  const ListedShape rope = traced([&] {
    rope_index(engine, {.input_ids = at(0x1000, DType::i64, {1, 5}),
                        .convention = {.split_videos = true, .padding = -3},
                        .positions = at(0x2000, DType::i64, {3, 1, 5}),
                        .deltas = at(0x3000, DType::i64, {1, 1})});
  });
  EXPECT_EQ(rope.shape.at("padding"), "-3");
  EXPECT_EQ(rope.shape.at("split_videos"), "true");
}

TEST_F(Traces, EveryKindOfConstantKeepsItsBits) {
  KernelSpec spec = spec_with(INT32_MIN);
  spec.constants.insert(spec.constants.end(), {{"a", true},
                                               {"b", 7U},
                                               {"c", INT64_MIN},
                                               {"d", UINT64_MAX},
                                               {"e", -1LL},
                                               {"f", 1ULL},
                                               {"g", 0.1F},
                                               {"h", 1e-300},
                                               {"i", -0.0},
                                               {"j", -INFINITY},
                                               {"k", NAN},
                                               {"l", 2.0F},
                                               {"m", DType::i16}});
  spec.headers = {{"odd.h", "// \"\\\n\x01\xff"}};
  spec.name = "a \"name\"\n";
  error_of(ErrorKind::unavailable, [&] { engine.compile<void(int*)>(spec); });
  const detail::RequiredKernels required(ShapeList::read(file), std::array<std::string, 1>{"sm_90"}, {});
  const detail::Program program = detail::make_program(spec, {.sm = 90});
  EXPECT_EQ(required.items().at(0).name.key, program.key);
  EXPECT_EQ(required.items().at(0).name.label, program.label);
}

TEST_F(Traces, ManyProcessesWriteEachLineOnceAndWhole) {
  const auto shared = run_folder() / "shared-trace.jsonl";
  in_processes(6, [&](int rank, const AllGather& all_gather) {
    if (rank == 0) std::ofstream(shared) << R"({"op": "group", "ranks": 2})";  // with no line break
    std::array<std::byte, 6> all{};
    all_gather(std::array<std::byte, 1>{}, all);
    Engine own({.cache_dir = fresh_folder(), .device = Backend::emulator, .jit = Jit::off, .trace = shared});
    for (int i = 0; i < 60; ++i)
      error_of(ErrorKind::unavailable, [&] { own.compile<void(int*)>(spec_with((i + 7 * rank) % 60)); });
  });
  EXPECT_EQ(ShapeList::read(shared).size(), 61U);
  EXPECT_EQ(std::ranges::count(detail::read_file(shared).value(), '\n'), 62);
}

TEST_F(Traces, OneThatCannotBeWrittenWarnsOnceAndCallsSucceed) {
  Options options = options_for(Backend::emulator);
  options.trace = fresh_folder();
  Engine running(options);
  const std::string log = stderr_of([&] {
    for (const int value : {1, 2}) EXPECT_EQ(stored_by(running, running.compile<void(int*)>(spec_with(value))), value);
  });
  EXPECT_THAT(log, HasSubstr("SHAPEJIT_TRACE"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
}

}  // namespace
}  // namespace shapejit::testing
