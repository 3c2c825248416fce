#include <algorithm>
#include <cmath>
#include <deque>

#include "core/error.hpp"
#include "op/comparison.hpp"
#include "ops/rope_index/operator.hpp"

namespace shapejit::detail::mrope {
namespace {

using Clock = RopeConvention::Clock;
using Position = std::array<std::int64_t, 3>;

struct Block {
  std::int64_t frames, height, width;
  float step, rate;
};

const Array* find(const Arrays& inputs, const char* name) {
  const auto found = inputs.find(name);
  return found == inputs.end() ? nullptr : &found->second;
}

std::int64_t whole(const Array& array, std::int64_t index) { return static_cast<std::int64_t>(array.get(index)); }

// The blocks of one kind, in the order of their use.
std::deque<Block> blocks_of(const Arrays& inputs, bool video, const Settings& settings) {
  const RopeConvention& rules = settings.convention;
  const Array* grids = find(inputs, video ? "video_grid_thw" : "image_grid_thw");
  const Array* seconds = find(inputs, "second_per_grid_ts");
  std::deque<Block> blocks;
  for (std::int64_t i = 0; grids != nullptr && i < grids->sizes()[0]; ++i) {
    Block block{.frames = whole(*grids, 3 * i),
                .height = whole(*grids, 3 * i + 1) / settings.merge,
                .width = whole(*grids, 3 * i + 2) / settings.merge,
                .step = video || rules.image_frames ? 1.0F : 0.0F,
                .rate = 1};
    if (video && rules.clock != Clock::frames) {
      if (seconds != nullptr && i < seconds->elements()) block.step = static_cast<float>(seconds->get(i));
      if (rules.clock == Clock::whole_seconds) block.step = std::trunc(block.step);
      (rules.clock == Clock::interval ? block.step : block.rate) *= settings.tokens_per_second;
    }
    // No more blocks than tokens can be used, however many frames a spare grid claims.
    const std::int64_t copies = video && rules.split_videos ? std::exchange(block.frames, 1) : 1;
    blocks.insert(blocks.end(),
                  static_cast<std::size_t>(std::clamp<std::int64_t>(copies, 0, inputs.at("input_ids").elements())),
                  block);
  }
  return blocks;
}

// Returns how many positions the block takes up.
std::int64_t append_block(std::vector<Position>& out, std::int64_t first, const Block& block, bool sides_only) {
  std::int64_t extent = std::max(block.height, block.width);
  for (std::int64_t frame = 0; frame < block.frames; ++frame) {
    const auto time = static_cast<std::int64_t>(static_cast<float>(frame) * block.step * block.rate);
    if (!sides_only) extent = std::max(extent, time + 1);
    for (std::int64_t y = 0; y < block.height; ++y) {
      for (std::int64_t x = 0; x < block.width; ++x) out.push_back({first + time, first + y, first + x});
    }
  }
  return extent;
}

class Walker {
 public:
  Walker(const Arrays& inputs, const Settings& settings)
      : settings_(settings),
        has_grids_(inputs.contains("image_grid_thw") || inputs.contains("video_grid_thw")),
        image_(inputs.contains("token_types") ? 1 : settings.image_token),
        video_(inputs.contains("token_types") ? 2 : settings.video_token),
        images_(blocks_of(inputs, false, settings)),
        videos_(blocks_of(inputs, true, settings)) {}

  // `marks` are those of the row's kept tokens.
  std::vector<Position> walk(std::int64_t row, const std::vector<std::int64_t>& marks) {
    std::vector<Position> out;
    for (std::int64_t next = 0; out.size() < marks.size();) {
      const auto at = marks.begin() + std::ssize(out);
      const bool announced = settings_.convention.by_token_type || (!out.empty() && at[-1] == settings_.start_token);
      if (!has_grids_ || !announced || (*at != image_ && *at != video_)) {
        out.push_back({next, next, next});
        ++next;
        continue;
      }
      std::deque<Block>& unused = *at == image_ ? images_ : videos_;
      const auto run = std::find_if(at, marks.end(), [&](std::int64_t mark) { return mark != *at; }) - at;
      if (unused.empty() || run != unused[0].frames * unused[0].height * unused[0].width)
        reject("rope_index: in row {}, no grid matches the {} placeholders from token {} on", row, run, out.size());
      next += append_block(out, next, unused[0], settings_.convention.resume_after_side);
      unused.pop_front();
    }
    return out;
  }

 private:
  const Settings& settings_;
  bool has_grids_;
  std::int64_t image_, video_;
  std::deque<Block> images_, videos_;
};

}  // namespace

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results) {
  const Settings settings{keys};
  const Array& marks = inputs.at(inputs.contains("token_types") ? "token_types" : "input_ids");
  const Array* mask = find(inputs, "attention_mask");
  const std::int64_t rows = marks.sizes()[0];
  const std::int64_t length = marks.sizes()[1];
  const auto is_kept = [&](std::int64_t token) { return mask == nullptr || mask->get(token) != 0; };

  Arrays expected;
  Array& positions = expected.try_emplace("positions", DType::i64, Dims{3, rows, length}).first->second;
  Array& deltas = expected.try_emplace("deltas", DType::i64, Dims{rows, 1}).first->second;
  Walker walker(inputs, settings);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::vector<std::int64_t> kept;
    for (std::int64_t token = row * length; token < (row + 1) * length; ++token) {
      if (is_kept(token)) kept.push_back(whole(marks, token));
    }
    const std::vector<Position> walked = walker.walk(row, kept);
    const std::int8_t padding = settings.convention.padding;
    auto next = walked.begin();
    for (std::int64_t token = row * length; token < (row + 1) * length; ++token) {
      const Position position = is_kept(token) ? *next++ : Position{padding, padding, padding};
      for (std::size_t axis = 0; axis < 3; ++axis)
        positions.set(static_cast<std::int64_t>(axis) * rows * length + token, static_cast<double>(position[axis]));
    }
    std::int64_t peak = 0;
    for (const Position& position : walked) peak = std::max(peak, std::ranges::max(position) + 1);
    deltas.set(row, static_cast<double>(peak - (settings.convention.unpadded_delta ? std::ssize(kept) : length)));
  }
  return compare_exactly(results, expected);
}

}  // namespace shapejit::detail::mrope
