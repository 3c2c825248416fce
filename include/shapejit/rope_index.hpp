#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/tensor.hpp"

namespace shapejit {

// The rules in which models and releases of transformers differ. The defaults are Qwen2.5-VL's original ones.
struct RopeConvention {
  // The time of a video's frame f: computed in f32, from left to right, and then truncated.
  enum class Clock : std::uint8_t {
    seconds,        // f * seconds * tokens_per_second
    whole_seconds,  // f * trunc(seconds) * tokens_per_second
    interval,       // f * (seconds * tokens_per_second)
    frames,         // f
  };

  Clock clock = Clock::seconds;
  bool image_frames = false;       // an image's frame f has time f, not 0
  bool by_token_type = false;      // every run of placeholders is a block, with or without a start token
  bool split_videos = false;       // each frame of a video is a block of its own
  bool resume_after_side = false;  // text resumes after a block's larger merged side, whatever its time
  bool unpadded_delta = false;     // a delta is measured from the row's kept tokens, not from S
  std::int8_t padding = 1;         // the position of masked tokens

  bool operator==(const RopeConvention&) const = default;
};

// A preset such as "qwen2.5-vl", "qwen2.5-vl@5.17" or "qwen3-vl". The error for an unknown name lists them all.
SHAPEJIT_API RopeConvention rope_convention(std::string_view name);

// Grids and seconds may stay on the host if together they hold at most this many values. The call then reads them.
inline constexpr std::int64_t kMostRopeHostValues = 896;

// Tensors have any strides, and but for grids and seconds are on one device. Outputs may not overlap anything.
struct RopeIndex {
  Tensor input_ids;                            // [B, S], i32 or i64
  std::optional<Tensor> image_grid_thw{};      // [images, 3], i32 or i64; with neither grid, every token is text
  std::optional<Tensor> video_grid_thw{};      // [videos, 3]
  std::optional<Tensor> second_per_grid_ts{};  // [videos], floating, i32 or i64; missing ones are 1
  std::optional<Tensor> attention_mask{};      // [B, S], integer or bool; zero marks padding
  std::int64_t spatial_merge_size = 2;
  std::int64_t image_token_id = 151655;
  std::int64_t video_token_id = 151656;
  std::int64_t vision_start_token_id = 151652;
  float tokens_per_second = 2;
  RopeConvention convention{};
  std::optional<Tensor> token_types{};  // [B, S], integer: 1 image, 2 video, else text; needs by_token_type
  Tensor positions;                     // [3, B, S], i64
  Tensor deltas;                        // [B, 1], i64
  bool check = false;                   // wait for the stream, unless it captures, and throw for a malformed block
};

// Queues the three-axis position ids of Qwen's vision-language models. Without `check` it does not wait: Engine::check,
// or this thread's next call on the stream, throws for the first malformed block, and the outputs are then of no use.
SHAPEJIT_API void rope_index(Engine& engine, const RopeIndex& call, Stream stream = nullptr);

}  // namespace shapejit
