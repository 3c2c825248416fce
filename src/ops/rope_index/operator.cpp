#include "ops/rope_index/operator.hpp"

#include "core/error.hpp"
#include "core/numbers.hpp"
#include "op/declare.hpp"

namespace shapejit {
namespace detail::mrope {
namespace {

void check(const RopeIndex& call, const RankInfo& /*ranks*/) {
  // The kernels count tokens in a row, words and grids in 32 bits.
  constexpr std::int64_t kLongestRow = (std::int64_t{1} << 32) - rope::kWordTokens;
  constexpr std::int64_t kMostWords = std::int64_t{1} << 31, kMostGrids = 1 << 30;
  const Dims& sizes = call.input_ids.sizes();
  if (sizes[1] > kLongestRow ||
      sizes[0] * std::max<std::int64_t>(ceil_div(sizes[1], rope::kWordTokens), 1) > kMostWords) {
    reject("rope_index: input_ids is {}, but S must be at most {}, and B * ceil(S / 32) at most {}", to_string(sizes),
           kLongestRow, kMostWords);
  }
  for (const auto& [name, table] :
       {std::pair("image_grid_thw", &call.image_grid_thw), std::pair("video_grid_thw", &call.video_grid_thw),
        std::pair("second_per_grid_ts", &call.second_per_grid_ts)}) {
    if (*table && (*table)->sizes()[0] > kMostGrids)
      reject("rope_index: {} has {} rows; the limit is {}", name, (*table)->sizes()[0], kMostGrids);
  }
  if (call.spatial_merge_size < 1 || call.spatial_merge_size > INT32_MAX)
    reject("rope_index: spatial_merge_size is {}, but must be from 1 to {}", call.spatial_merge_size, INT32_MAX);
  if (call.token_types && !call.convention.by_token_type) {
    reject(
        "rope_index: token_types is given, but this convention finds blocks by start token; leave it out, or choose "
        "one such as qwen2.5-vl@5.17");
  }
  const std::int64_t image = call.image_token_id, video = call.video_token_id, start = call.vision_start_token_id;
  const bool ambiguous = image == video || (!call.convention.by_token_type && (start == image || start == video));
  if (ambiguous && !call.token_types && (call.image_grid_thw || call.video_grid_thw)) {
    reject("rope_index: image_token_id, video_token_id and vision_start_token_id are {}, {} and {}, but must differ",
           image, video, start);
  }
}

// A row of fewer than four tokens has no room for an image and a video.
void derive_keys(Keys& keys) {
  for (const char* key : {"images", "videos"}) {
    if (keys["S"] < 4 && !keys.given(key)) keys.set(key, "0");
  }
}

void read_other_keys(const Keys& keys, RopeIndex& call) { call.convention = read_convention(keys); }

// The token ids do not bear on the plans, and a shape without grids would not check them as its call did.
void write_other_keys(const RopeIndex& call, const RankInfo& /*ranks*/, Shape& shape) {
  shape.merge(keys_of(call.convention));
  shape["merge"] = std::to_string(call.spatial_merge_size);
  for (const char* key : {"image_token", "video_token", "start_token"}) shape.erase(key);
}

// Made-up grids would not match real ids, so what does not come with those is absent.
void infer_keys(Inference& inference) {
  const Arrays& inputs = inference.inputs();
  if (!inputs.contains("input_ids"))
    reject("rope_index: {} is given, but input_ids is not; give both, or no input", inputs.begin()->first);
  if (!inputs.contains("attention_mask")) inference.imply("mask", "none");
  if (!inputs.contains("image_grid_thw")) inference.imply("images", "0");
  if (!inputs.contains("video_grid_thw")) inference.imply("videos", "0");
}

const Declaration& kDeclaration =
    Declare<RopeIndex>("rope_index",
                       "B S images=B videos=B seconds=videos dtype=i64|i32 mask=i64|bool|u8|i8|i16|i32|none "
                       "types=none|i64|bool|u8|i8|i16|i32 tables=device|host convention=qwen2.5-vl merge=2 "
                       "tokens_per_second=2 image_token=151655 video_token=151656 start_token=151652 "
                       "clock?=seconds|whole_seconds|interval|frames padding? image_frames?=true|false "
                       "by_token_type?=true|false split_videos?=true|false resume_after_side?=true|false "
                       "unpadded_delta?=true|false (from clock on, each is by default the convention's)")
        .in(&RopeIndex::input_ids, "input_ids: dtype[B, S]")
        .in(&RopeIndex::image_grid_thw, "image_grid_thw?: i64|i32[images, 3] on host", "[t, h, w] for each grid")
        .in(&RopeIndex::video_grid_thw, "video_grid_thw?: i64|i32[videos, 3] on host", "[t, h, w] for each grid")
        .in(&RopeIndex::second_per_grid_ts, "second_per_grid_ts?: f32|bf16|f16|f64|i32|i64[seconds] on host")
        .in(&RopeIndex::attention_mask, "attention_mask?: mask[B, S]")
        .in(&RopeIndex::spatial_merge_size, "spatial_merge_size = merge")
        .in(&RopeIndex::image_token_id, "image_token_id = image_token")
        .in(&RopeIndex::video_token_id, "video_token_id = video_token")
        .in(&RopeIndex::vision_start_token_id, "vision_start_token_id = start_token")
        .in(&RopeIndex::tokens_per_second, "tokens_per_second")
        .word<rope_convention>(&RopeIndex::convention, "convention")
        .in(&RopeIndex::token_types, "token_types?: types[B, S]")
        .waits_if(&RopeIndex::check, "check")
        .out(&RopeIndex::positions, "positions: i64[3, B, S]")
        .out(&RopeIndex::deltas, "deltas: i64[B, 1]")
        .host_values(kMostRopeHostValues)
        .check(check)
        .planner(prepare, plans, generic_variants)
        .reference(compare_with_reference)
        .derive_keys(derive_keys)
        .other_keys(read_other_keys, write_other_keys)
        .infer_keys(infer_keys)
        .make_inputs(make_prompts)
        .listed();

}  // namespace
}  // namespace detail::mrope

void rope_index(Engine& engine, const RopeIndex& call, Stream stream) {
  detail::queue(detail::mrope::kDeclaration, engine, &call, stream);
}

}  // namespace shapejit
