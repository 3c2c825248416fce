#include <algorithm>
#include <cmath>
#include <random>

#include "core/error.hpp"
#include "ops/rope_index/operator.hpp"

namespace shapejit::detail::mrope {
namespace {

enum class Token : std::uint8_t { text, image, video, start };  // the first three are token types

class Prompts {
 public:
  Prompts(const Keys& keys, std::mt19937_64& random) : keys_(keys), random_(random) {
    for (const char* name : {"input_ids", "token_types", "attention_mask"})
      arrays_.emplace(name, Array(DType::i64, {rows_, length_}));
    arrays_.emplace("image_grid_thw", Array(DType::i64, {images_, 3}));
    arrays_.emplace("video_grid_thw", Array(DType::i64, {videos_, 3}));
    arrays_.emplace("second_per_grid_ts", Array(DType::f32, {seconds_}));
  }

  Arrays make() && {
    for (std::int64_t row = 0; row < rows_; ++row) write_row(row, random_row(row));
    for (std::int64_t i = 0; i < seconds_; ++i)
      arrays_.at("second_per_grid_ts").set(i, static_cast<double>(between(1, 40)) / 12);
    return std::move(arrays_);
  }

 private:
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random_);
  }

  // Blocks are dealt out evenly. Each gets an equal share of the row, which text before it fills up in part.
  std::vector<Token> random_row(std::int64_t row) {
    const auto dealt = [&](std::int64_t total) { return total / rows_ + (row < total % rows_ ? 1 : 0); };
    std::vector<Token> blocks(static_cast<std::size_t>(dealt(images_)), Token::image);
    blocks.insert(blocks.end(), static_cast<std::size_t>(dealt(videos_)), Token::video);
    std::ranges::shuffle(blocks, random_);
    if (2 * std::ssize(blocks) > length_) {
      reject("rope_index: S is {}, but a row with {} images and videos needs at least {} tokens", length_,
             blocks.size(), 2 * blocks.size());
    }
    std::vector<Token> tokens;
    for (const Token kind : blocks) append_block(tokens, kind, length_ / std::ssize(blocks));
    tokens.resize(static_cast<std::size_t>(masked_ ? between(std::ssize(tokens), length_) : length_));
    return tokens;
  }

  void append_block(std::vector<Token>& tokens, Token kind, std::int64_t room) {
    const bool video = kind == Token::video;
    const auto root = [](std::int64_t of) { return static_cast<std::int64_t>(std::sqrt(static_cast<double>(of))); };
    const std::int64_t frames = video ? between(1, root(room / 2)) : 1;
    const std::int64_t area = room / frames - 1;  // leaves a start token for each frame
    const std::int64_t height = between(1, root(area));
    const std::int64_t width = between((area / height + 1) / 2, area / height);

    Array& grids = arrays_.at(video ? "video_grid_thw" : "image_grid_thw");
    for (const std::int64_t size : {frames, height * settings_.merge, width * settings_.merge})
      grids.set(video ? video_values_++ : image_values_++, static_cast<double>(size));
    tokens.resize(tokens.size() + static_cast<std::size_t>(between(0, room - frames * (height * width + 1))));
    for (std::int64_t frame = 0; frame < frames; ++frame) {
      if (frame == 0 || settings_.convention.split_videos) tokens.push_back(Token::start);
      tokens.insert(tokens.end(), static_cast<std::size_t>(height * width), kind);
    }
  }

  // Even rows are padded on the right, and odd ones on the left.
  void write_row(std::int64_t row, const std::vector<Token>& tokens) {
    const std::array special{settings_.image_token, settings_.video_token, settings_.start_token};
    Array& ids = arrays_.at("input_ids");
    Array& types = arrays_.at("token_types");
    Array& mask = arrays_.at("attention_mask");
    std::int64_t at = row * length_ + row % 2 * (length_ - std::ssize(tokens));
    for (const Token token : tokens) {
      std::int64_t word = between(0, 150000);
      while (std::ranges::count(special, word) != 0) ++word;
      ids.set(at, static_cast<double>(token == Token::text ? word : special.at(static_cast<std::size_t>(token) - 1)));
      types.set(at, token == Token::start ? 0 : static_cast<int>(token));
      mask.set(at++, 1);
    }
  }

  const Keys& keys_;
  std::int64_t rows_ = keys_["B"], length_ = keys_["S"];
  std::int64_t images_ = keys_["images"], videos_ = keys_["videos"], seconds_ = keys_["seconds"];  // in the whole batch
  bool masked_ = keys_.dtype("mask").has_value();
  Settings settings_{keys_};
  std::mt19937_64& random_;
  Arrays arrays_;
  std::int64_t image_values_ = 0, video_values_ = 0;
};

}  // namespace

void make_prompts(const Keys& keys, Arrays& inputs, std::mt19937_64& random) {
  const TensorSpecs wanted = keys.inputs();
  if (inputs.empty()) {
    inputs = Prompts(keys, random).make();
    std::erase_if(inputs, [&](const auto& input) { return !wanted.contains(input.first); });
  }
  for (const auto& [name, spec] : wanted) {
    if (inputs.contains(name)) continue;
    if (name != "second_per_grid_ts")
      reject("rope_index: the shape needs {}, which must be given since input_ids is", name);
    Array& seconds = inputs.emplace(name, Array(spec.dtype, spec.sizes)).first->second;
    for (std::int64_t i = 0; i < seconds.elements(); ++i) seconds.set(i, 1);  // as missing ones count
  }
}

}  // namespace shapejit::detail::mrope
