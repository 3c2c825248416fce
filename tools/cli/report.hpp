// How commands report, in lines or as JSON.
#pragma once

#include <concepts>
#include <nlohmann/json.hpp>

#include "shapejit/engine.hpp"

namespace shapejit::cli {

using Json = nlohmann::ordered_json;

std::string where_of(const DeviceInfo& device);

Json to_json(const KernelRecord& record);
std::string to_line(const KernelRecord& record);
std::string text_of(const Json& report);
void print_json(const Json& report);

// Prints a line.
void say(const std::string& line);

// "1 shape", "2 shapes".
std::string counted(std::integral auto count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

// With `digits` significant digits.
std::string figure(double value, int digits = 3);

}  // namespace shapejit::cli
