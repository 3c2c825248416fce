#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/rope_index/operator.hpp"

namespace shapejit {
namespace {

using Clock = RopeConvention::Clock;

struct Preset {
  std::string_view name;
  RopeConvention rules;
};

// What version 5 of transformers changed for every model.
constexpr RopeConvention version_5(RopeConvention rules) {
  rules.image_frames = rules.by_token_type = rules.unpadded_delta = true;
  rules.padding = 0;
  return rules;
}

constexpr std::array<Preset, 11> kPresets{{
    {"qwen2.5-vl", {}},
    {"qwen2.5-vl@4.57", {.clock = Clock::whole_seconds}},
    {"qwen2.5-vl@5.17", version_5({.clock = Clock::whole_seconds, .resume_after_side = true})},
    {"qwen2.5-vl@5.21", version_5({.clock = Clock::interval, .resume_after_side = true})},
    {"qwen2.5-vl@5.27", version_5({.clock = Clock::interval})},
    {"qwen2-vl", {.clock = Clock::frames, .image_frames = true}},
    {"qwen2-vl@5.17", version_5({.clock = Clock::frames, .resume_after_side = true})},
    {"qwen2-vl@5.27", version_5({.clock = Clock::frames})},
    {"qwen3-vl", {.clock = Clock::frames, .image_frames = true, .split_videos = true}},
    {"qwen3-vl@5.17", version_5({.clock = Clock::frames, .split_videos = true, .resume_after_side = true})},
    {"qwen3-vl@5.27", version_5({.clock = Clock::frames, .split_videos = true})},
}};

// In the order of Clock.
const std::array<std::string, 4> kClockNames{"seconds", "whole_seconds", "interval", "frames"};

constexpr std::array<std::pair<const char*, bool RopeConvention::*>, 5> kSwitches{{
    {"image_frames", &RopeConvention::image_frames},
    {"by_token_type", &RopeConvention::by_token_type},
    {"split_videos", &RopeConvention::split_videos},
    {"resume_after_side", &RopeConvention::resume_after_side},
    {"unpadded_delta", &RopeConvention::unpadded_delta},
}};

}  // namespace

RopeConvention rope_convention(std::string_view name) {
  const auto* preset = std::ranges::find(kPresets, detail::lowercase(name), &Preset::name);
  if (preset != kPresets.end()) return preset->rules;
  const auto names = detail::texts_of(kPresets, &Preset::name);
  detail::reject("rope_index: convention is '{}', but must be one of {} (did you mean {}?)", name,
                 detail::join(names, ", "), detail::nearest(name, names));
}

namespace detail::mrope {

RopeConvention read_convention(const Keys& keys) {
  RopeConvention rules = rope_convention(keys.word("convention"));
  for (const auto& [key, rule] : kSwitches) rules.*rule = keys.given(key) ? keys.flag(key) : rules.*rule;
  if (const auto word = keys.given("clock")) {
    const auto* found = std::ranges::find(kClockNames, lowercase(*word));
    if (found == kClockNames.end())
      reject("rope_index: clock is '{}', but must be one of {} (did you mean {}?)", *word, join(kClockNames, ", "),
             nearest(*word, kClockNames));
    rules.clock = static_cast<Clock>(found - kClockNames.begin());
  }
  if (const auto word = keys.given("padding")) {
    const double padding = parse_number(*word).value_or(0.5);
    if (padding != std::floor(padding) || padding < INT8_MIN || padding > INT8_MAX)
      reject("rope_index: padding is '{}', but must be a whole number from -128 to 127", *word);
    rules.padding = static_cast<std::int8_t>(padding);
  }
  return rules;
}

Shape keys_of(const RopeConvention& rules) {
  const auto* preset = std::ranges::find(kPresets, rules, &Preset::rules);
  if (preset != kPresets.end()) return {{"convention", std::string(preset->name)}};
  Shape keys{{"clock", kClockNames.at(static_cast<std::size_t>(rules.clock))},
             {"padding", std::to_string(rules.padding)}};
  for (const auto& [key, rule] : kSwitches) {
    if (rules.*rule) keys[key] = "true";
  }
  return keys;
}

}  // namespace detail::mrope
}  // namespace shapejit
