#pragma once

#include "op/keys.hpp"
#include "shapejit/rope_index.hpp"

namespace shapejit::detail::mrope {

// The arguments that are not tensors.
struct Settings {
  std::int64_t merge;
  std::int64_t image_token, video_token, start_token;
  float tokens_per_second;
  RopeConvention convention;
};

// "positions" and "deltas", by walking each row token by token. The inputs have the names of RopeIndex's fields.
// Throws for a malformed row.
Arrays reference(const Arrays& inputs, const Settings& settings);

Settings settings_of(const Keys& keys);

Verdict compare_with_reference(const Keys& keys, const Arrays& inputs, const Arrays& results);

}  // namespace shapejit::detail::mrope
