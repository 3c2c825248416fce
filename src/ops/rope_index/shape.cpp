#include "ops/rope_index/shape.hpp"

#include "core/error.hpp"
#include "ops/rope_index/conventions.hpp"
#include "ops/views.hpp"

namespace shapejit::detail::mrope {

ShapeReader reader_of(const Shape& shape) {
  return {kName,
          shape,
          {"B",
           "S",
           "images",
           "videos",
           "dtype",
           "mask",
           "types",
           "tables",
           "convention",
           "merge",
           "tokens_per_second",
           "image_token",
           "video_token",
           "start_token",
           "seconds",
           "clock",
           "padding",
           "image_frames",
           "by_token_type",
           "split_videos",
           "resume_after_side",
           "unpadded_delta"}};
}

Keys::Keys(const Shape& shape, int ranks) {
  const ShapeReader reader = reader_of(shape);
  check_ranks(kName, ranks, 1);
  sizes.rows = reader.size("B");
  sizes.length = reader.size("S");
  const std::int64_t one_for_each_row = sizes.length >= 4 ? sizes.rows : 0;
  sizes.images = reader.size("images", one_for_each_row);
  sizes.videos = reader.size("videos", one_for_each_row);
  sizes.masked = lowercase(reader.find("mask").value_or("")) != "none";

  settings = {.merge = reader.size("merge", 2),
              .image_token = reader.size("image_token", 151655),
              .video_token = reader.size("video_token", 151656),
              .start_token = reader.size("start_token", 151652),
              .tokens_per_second = static_cast<float>(reader.number("tokens_per_second", 2)),
              .convention = read_convention(reader)};
  const std::string tables = lowercase(reader.find("tables").value_or("device"));
  if (tables != "device" && tables != "host") reject("{}: tables is '{}', but must be device or host", kName, tables);
  host_tables = tables == "host";

  const Dims tokens{sizes.rows, sizes.length};
  inputs.push_back({"input_ids", reader.dtype("dtype", DType::i64), tokens, false});
  if (sizes.masked) inputs.push_back({"attention_mask", reader.dtype("mask", DType::i64), tokens, false});
  if (lowercase(reader.find("types").value_or("none")) != "none")
    inputs.push_back({"token_types", reader.dtype("types", DType::i64), tokens, false});
  if (sizes.images > 0) inputs.push_back({"image_grid_thw", DType::i64, {sizes.images, 3}, true});
  if (sizes.videos > 0) inputs.push_back({"video_grid_thw", DType::i64, {sizes.videos, 3}, true});
  if (const std::int64_t seconds = reader.size("seconds", sizes.videos); seconds > 0)
    inputs.push_back({"second_per_grid_ts", DType::f32, {seconds}, true});
}

Forms Keys::outputs() const {
  return {{"positions", {DType::i64, {3, sizes.rows, sizes.length}}}, {"deltas", {DType::i64, {sizes.rows, 1}}}};
}

RopeIndex arguments_of(const Settings& settings, const Tensors& tensors) {
  return {.input_ids = tensors.at("input_ids"),
          .image_grid_thw = optional_tensor(tensors, "image_grid_thw"),
          .video_grid_thw = optional_tensor(tensors, "video_grid_thw"),
          .second_per_grid_ts = optional_tensor(tensors, "second_per_grid_ts"),
          .attention_mask = optional_tensor(tensors, "attention_mask"),
          .spatial_merge_size = settings.merge,
          .image_token_id = settings.image_token,
          .video_token_id = settings.video_token,
          .vision_start_token_id = settings.start_token,
          .tokens_per_second = settings.tokens_per_second,
          .convention = settings.convention,
          .token_types = optional_tensor(tensors, "token_types"),
          .positions = tensors.at("positions"),
          .deltas = tensors.at("deltas")};
}

Shape shape_of(const RopeIndex& call) {
  const Tensor& ids = call.input_ids;
  const auto rows = [](const std::optional<Tensor>& table) { return std::to_string(table ? table->sizes()[0] : 0); };
  Shape shape{{"B", std::to_string(ids.sizes()[0])},
              {"S", std::to_string(ids.sizes()[1])},
              {"images", rows(call.image_grid_thw)},
              {"videos", rows(call.video_grid_thw)},
              {"merge", std::to_string(call.spatial_merge_size)},
              {"dtype", to_string(ids.dtype())},
              {"mask", call.attention_mask ? to_string(call.attention_mask->dtype()) : "none"}};
  shape.merge(keys_of(call.convention));
  if (rows(call.second_per_grid_ts) != shape["videos"]) shape["seconds"] = rows(call.second_per_grid_ts);
  if (call.token_types) shape["types"] = to_string(call.token_types->dtype());
  for (const auto* table : {&call.image_grid_thw, &call.video_grid_thw, &call.second_per_grid_ts}) {
    if (*table && (*table)->elements() > 0 && (*table)->device() != ids.device()) shape["tables"] = "host";
  }
  add_view(shape, {"input_ids", ids});
  if (call.attention_mask) add_view(shape, {"attention_mask", *call.attention_mask});
  if (call.token_types) add_view(shape, {"token_types", *call.token_types});
  add_view(shape, {"positions", call.positions});
  return shape;
}

}  // namespace shapejit::detail::mrope
