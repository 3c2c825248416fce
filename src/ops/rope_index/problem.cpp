#include "ops/rope_index/problem.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "common/emulator/half.hpp"
#include "core/error.hpp"
#include "core/numbers.hpp"
#include "ops/arguments.hpp"
#include "ops/layout.hpp"

namespace shapejit::detail::mrope {
namespace {

using rope::Element;
using rope::u32;

constexpr const char* kName = "rope_index";

// The kernels count tokens in a row, words and grids in 32 bits.
constexpr std::int64_t kLongestRow = (std::int64_t{1} << 32) - rope::kWordTokens;
constexpr std::int64_t kMostWords = std::int64_t{1} << 31;
constexpr std::int64_t kMostGrids = std::int64_t{1} << 30;
constexpr std::int64_t kLargestSize = std::numeric_limits<std::int32_t>::max();

bool is_integer(DType dtype) { return dtype >= DType::boolean; }
bool is_index(DType dtype) { return dtype == DType::i32 || dtype == DType::i64; }

void check_type(Named argument, bool allowed, const char* expected) {
  if (!allowed)
    reject("{}: {} is {}, but must be {}", kName, argument.name, to_string(argument.tensor.dtype()), expected);
}

void check_place(Named argument, const Tensor& ids) { check_beside(kName, argument, {"input_ids", ids}); }

void check_sizes(Named argument, const Dims& sizes, const Tensor& ids) {
  if (!std::ranges::equal(argument.tensor.sizes(), sizes)) {
    reject("{}: {} is {}, but input_ids {} needs {}", kName, argument.name, to_string(argument.tensor.sizes()),
           to_string(ids.sizes()), to_string(sizes));
  }
}

void check_apart(Named input, const RopeIndex& call) {
  for (const Named output : {Named{"positions", call.positions}, Named{"deltas", call.deltas}}) {
    if (&input.tensor != &output.tensor && input.tensor.device() == output.tensor.device() &&
        may_overlap(input.tensor, output.tensor))
      reject_overlap(kName, output.name, input.name);
  }
}

void check_output(Named output, const Dims& sizes, const Tensor& ids) {
  check_sizes(output, sizes, ids);
  check_type(output, output.tensor.dtype() == DType::i64, "i64");
  check_place(output, ids);
  check_unexpanded(kName, output);
}

rope::Matrix token_matrix(Named argument, const RopeIndex& call) {
  check_sizes(argument, call.input_ids.sizes(), call.input_ids);
  check_type(argument, is_integer(argument.tensor.dtype()), "an integer type or bool");
  check_place(argument, call.input_ids);
  check_apart(argument, call);
  return {.data = argument.tensor.data(), .stride = {argument.tensor.strides()[0], argument.tensor.strides()[1]}};
}

rope::Tokens checked_tokens(const RopeIndex& call) {
  const std::int64_t rows = call.input_ids.sizes()[0];
  const std::int64_t length = call.input_ids.sizes()[1];
  // An empty row has a word too, which gives it its delta.
  const std::int64_t words_per_row = std::max<std::int64_t>(ceil_div(length, rope::kWordTokens), 1);
  if (length > kLongestRow || rows * words_per_row > kMostWords) {
    reject("{}: input_ids is {}, but S must be at most {}, and B * ceil(S / 32) at most {}", kName,
           to_string(call.input_ids.sizes()), kLongestRow, kMostWords);
  }
  rope::Tokens tokens{.marks = token_matrix({"input_ids", call.input_ids}, call),
                      .mask = {},
                      .image = call.image_token_id,
                      .video = call.video_token_id,
                      .start = call.vision_start_token_id,
                      .rows = static_cast<u32>(rows),
                      .length = static_cast<u32>(length),
                      .words_per_row = static_cast<u32>(words_per_row),
                      .words = static_cast<u32>(rows * words_per_row)};
  if (call.attention_mask) tokens.mask = token_matrix({"attention_mask", *call.attention_mask}, call);
  if (call.token_types) {
    if (!call.convention.by_token_type) {
      reject(
          "{}: token_types is given, but this convention finds blocks by start token; leave it out, or choose one "
          "such as qwen2.5-vl@5.17",
          kName);
    }
    tokens.marks = token_matrix({"token_types", *call.token_types}, call);
    tokens.image = 1;
    tokens.video = 2;
  }
  if (!call.image_grid_thw && !call.video_grid_thw) {
    tokens.marks.data = nullptr;
  } else if (tokens.image == tokens.video ||
             (!call.convention.by_token_type && (tokens.start == tokens.image || tokens.start == tokens.video))) {
    reject("{}: image_token_id, video_token_id and vision_start_token_id are {}, {} and {}, but must differ", kName,
           tokens.image, tokens.video, tokens.start);
  }
  return tokens;
}

template <class Number>
Number host_value(const rope::Table& table, std::int64_t index) {
  const void* data = table.values.data;
  switch (table.element) {
    case Element::f32: return static_cast<Number>(static_cast<const float*>(data)[index]);
    case Element::f64: return static_cast<Number>(static_cast<const double*>(data)[index]);
    case Element::bf16: return static_cast<Number>(emulator::from_bf16(static_cast<const std::uint16_t*>(data)[index]));
    case Element::f16: return static_cast<Number>(emulator::from_f16(static_cast<const std::uint16_t*>(data)[index]));
    case Element::int32: return static_cast<Number>(static_cast<const std::int32_t*>(data)[index]);
    default: return static_cast<Number>(static_cast<const std::int64_t*>(data)[index]);
  }
}

// Checks the tables, and packs those that are to be carried.
class TableReader {
 public:
  TableReader(const RopeIndex& call, bool carry, Frame& frame) : call_(call), carry_(carry), frame_(frame) {}

  rope::Table sizes(const char* name, const std::optional<Tensor>& given) {
    if (!given) return {};
    if (given->sizes().size() != 2 || given->sizes()[1] != 3)
      reject("{}: {} is {}, but must be [grids, 3]", kName, name, to_string(given->sizes()));
    check_type({name, *given}, is_index(given->dtype()), "i32 or i64");
    return read({name, *given}, 3, [](const rope::Table& table, std::int64_t index) {
      return static_cast<u32>(std::clamp(host_value<std::int64_t>(table, index), -kLargestSize, kLargestSize));
    });
  }

  rope::Table seconds(const char* name, const std::optional<Tensor>& given) {
    if (!given) return {};
    if (given->sizes().size() != 1)
      reject("{}: {} is {}, but must be [videos]", kName, name, to_string(given->sizes()));
    check_type({name, *given}, !is_integer(given->dtype()) || is_index(given->dtype()), "floating, i32 or i64");
    return read({name, *given}, 1, [](const rope::Table& table, std::int64_t index) {
      return std::bit_cast<u32>(host_value<float>(table, index));
    });
  }

  [[nodiscard]] bool carries() const { return carried_ > 0; }

 private:
  template <class Pack>
  rope::Table read(Named argument, std::int64_t columns, Pack pack) {
    const Tensor& tensor = argument.tensor;
    const std::int64_t count = tensor.sizes()[0];
    if (count > kMostGrids) reject("{}: {} has {} rows; the limit is {}", kName, argument.name, count, kMostGrids);
    rope::Table table{
        .values = {.data = tensor.data(), .stride = {tensor.strides()[0], columns > 1 ? tensor.strides()[1] : 0}},
        .count = static_cast<u32>(count),
        .element = element_of(tensor.dtype()),
        .carried_at = carried_};
    if (!carry_ || tensor.device() != Device::host()) {
      check_place(argument, call_.input_ids);
      check_apart(argument, call_);
      return table;
    }
    check_address(kName, argument);
    if (carried_ + tensor.elements() > kMostRopeHostValues) {
      reject("{}: with {}, the grids and seconds on the host hold {} values, but a call can take {}; move it to {}",
             kName, argument.name, carried_ + tensor.elements(), kMostRopeHostValues,
             to_string(call_.input_ids.device()));
    }
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        frame_.carried.value[carried_++] = pack(table, row * table.values.stride[0] + column * table.values.stride[1]);
    }
    table.values.data = nullptr;
    return table;
  }

  const RopeIndex& call_;
  bool carry_;
  Frame& frame_;
  u32 carried_ = 0;
};

Scale scale_of(std::int64_t words, std::int64_t grids) {
  if (words == 0) return Scale::empty;
  if (words <= kMostDirectWords && grids <= kMostDirectGrids)
    return words <= kMostDirectWords / 2 ? Scale::half_direct : Scale::direct;
  return words <= kMostJoinedTiles * rope::kTileWords ? Scale::tiled : Scale::any;
}

}  // namespace

Problem make_problem(const RopeIndex& call, bool carry, Frame& frame) {
  const Tensor& ids = call.input_ids;
  if (ids.sizes().size() != 2) reject("{}: input_ids is {}, but must be [B, S]", kName, to_string(ids.sizes()));
  check_type({"input_ids", ids}, is_index(ids.dtype()), "i32 or i64");
  if (call.spatial_merge_size < 1 || call.spatial_merge_size > kLargestSize)
    reject("{}: spatial_merge_size is {}, but must be from 1 to {}", kName, call.spatial_merge_size, kLargestSize);
  check_output({"positions", call.positions}, {3, ids.sizes()[0], ids.sizes()[1]}, ids);
  check_output({"deltas", call.deltas}, {ids.sizes()[0], 1}, ids);
  check_apart({"positions", call.positions}, call);

  TableReader tables(call, carry, frame);
  const Dims& strides = call.positions.strides();
  frame.tokens = checked_tokens(call);
  frame.grids = {.sizes = {tables.sizes("image_grid_thw", call.image_grid_thw),
                           tables.sizes("video_grid_thw", call.video_grid_thw)},
                 .seconds = tables.seconds("second_per_grid_ts", call.second_per_grid_ts),
                 .merge = static_cast<int>(call.spatial_merge_size),
                 .tokens_per_second = call.tokens_per_second};
  frame.results = {.positions = static_cast<rope::i64*>(call.positions.data()),
                   .stride = {strides[0], strides[1], strides[2]},
                   .deltas = static_cast<rope::i64*>(call.deltas.data()),
                   .delta_stride = call.deltas.strides()[0]};
  frame.workspace = {};

  const std::int64_t grids = std::int64_t{frame.grids.sizes[0].count} + frame.grids.sizes[1].count;
  frame.rows = frame.tokens.rows;
  frame.tiles = ceil_div(frame.tokens.words, rope::kTileWords);
  frame.entries = grids + 2;
  frame.direct_jobs = ceil_div(frame.tokens.words, kDirectSliceWords) + 1;
  frame.survey_jobs = frame.tiles + 2;

  const DType mask = call.attention_mask ? call.attention_mask->dtype() : DType::u8;
  return {.convention = call.convention,
          .scale = scale_of(frame.tokens.words, grids),
          .mark = (call.token_types ? *call.token_types : ids).dtype(),
          .mask = size_of(mask) == 1 ? DType::u8 : mask,
          .masked = call.attention_mask.has_value(),
          .carries = tables.carries()};
}

}  // namespace shapejit::detail::mrope
