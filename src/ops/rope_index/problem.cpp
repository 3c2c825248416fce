#include <algorithm>
#include <bit>
#include <limits>

#include "common/emulator/half.hpp"
#include "core/numbers.hpp"
#include "ops/rope_index/operator.hpp"
#include "plan/layout.hpp"

namespace shapejit::detail::mrope {
namespace {

using rope::Element;
using rope::u32;

constexpr std::int64_t kLargestSize = std::numeric_limits<std::int32_t>::max();

rope::Matrix token_matrix(const Tensor& tensor) {
  return {.data = tensor.data(), .stride = {tensor.strides()[0], tensor.strides()[1]}};
}

rope::Tokens tokens_of(const RopeIndex& call) {
  const std::int64_t rows = call.input_ids.sizes()[0];
  const std::int64_t length = call.input_ids.sizes()[1];
  // An empty row has a word too, which gives it its delta.
  const std::int64_t words_per_row = std::max<std::int64_t>(ceil_div(length, rope::kWordTokens), 1);
  rope::Tokens tokens{.marks = token_matrix(call.input_ids),
                      .mask = {},
                      .image = call.image_token_id,
                      .video = call.video_token_id,
                      .start = call.vision_start_token_id,
                      .rows = static_cast<u32>(rows),
                      .length = static_cast<u32>(length),
                      .words_per_row = static_cast<u32>(words_per_row),
                      .words = static_cast<u32>(rows * words_per_row)};
  if (call.attention_mask) tokens.mask = token_matrix(*call.attention_mask);
  if (call.token_types) {
    tokens.marks = token_matrix(*call.token_types);
    tokens.image = 1;
    tokens.video = 2;
  }
  if (!call.image_grid_thw && !call.video_grid_thw) tokens.marks.data = nullptr;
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

// Describes the tables, and packs those that are to be carried.
class TableReader {
 public:
  TableReader(Device device, LaunchArgs& args) : device_(device), args_(args) {}

  // Sizes have three columns, and seconds one.
  rope::Table read(const std::optional<Tensor>& given, std::int64_t columns) {
    if (!given) return {};
    const Tensor& tensor = *given;
    const std::int64_t count = tensor.sizes()[0];
    rope::Table table{
        .values = {.data = tensor.data(), .stride = {tensor.strides()[0], columns > 1 ? tensor.strides()[1] : 0}},
        .count = static_cast<u32>(count),
        .element = element_of(tensor.dtype()),
        .carried_at = carried_};
    if (tensor.device() == device_) return table;
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        const std::int64_t index = row * table.values.stride[0] + column * table.values.stride[1];
        args_.carried.value[carried_++] =
            columns == 1
                ? std::bit_cast<u32>(host_value<float>(table, index))
                : static_cast<u32>(std::clamp(host_value<std::int64_t>(table, index), -kLargestSize, kLargestSize));
      }
    }
    table.values.data = nullptr;
    return table;
  }

  [[nodiscard]] bool carries() const { return carried_ > 0; }

 private:
  Device device_;
  LaunchArgs& args_;
  u32 carried_ = 0;
};

Scale scale_of(std::int64_t words, std::int64_t grids) {
  if (words == 0) return Scale::empty;
  if (words <= kMostDirectWords && grids <= kMostDirectGrids)
    return words <= kMostDirectWords / 2 ? Scale::half_direct : Scale::direct;
  return words <= kMostJoinedTiles * rope::kTileWords ? Scale::tiled : Scale::any;
}

}  // namespace

Problem prepare(const RopeIndex& call, const RankInfo& /*ranks*/, LaunchArgs& args) {
  const Tensor& ids = call.input_ids;
  TableReader tables(ids.device(), args);
  const Dims& strides = call.positions.strides();
  args.tokens = tokens_of(call);
  args.grids = {.sizes = {tables.read(call.image_grid_thw, 3), tables.read(call.video_grid_thw, 3)},
                .seconds = tables.read(call.second_per_grid_ts, 1),
                .merge = static_cast<int>(call.spatial_merge_size),
                .tokens_per_second = call.tokens_per_second};
  args.results = {.positions = static_cast<rope::i64*>(call.positions.data()),
                  .stride = {strides[0], strides[1], strides[2]},
                  .deltas = static_cast<rope::i64*>(call.deltas.data()),
                  .delta_stride = call.deltas.strides()[0]};

  const std::int64_t grids = std::int64_t{args.grids.sizes[0].count} + args.grids.sizes[1].count;
  args.rows = args.tokens.rows;
  args.tiles = ceil_div(args.tokens.words, rope::kTileWords);
  args.entries = grids + 2;
  args.direct_jobs = ceil_div(args.tokens.words, kDirectSliceWords) + 1;
  args.survey_jobs = args.tiles + 2;

  const DType mask = call.attention_mask ? call.attention_mask->dtype() : DType::u8;
  return {.convention = call.convention,
          .scale = scale_of(args.tokens.words, grids),
          .mark = (call.token_types ? *call.token_types : ids).dtype(),
          .mask = size_of(mask) == 1 ? DType::u8 : mask,
          .masked = call.attention_mask.has_value(),
          .carries = tables.carries()};
}

}  // namespace shapejit::detail::mrope
