// Takes the host's code out of CUDA files, which NVRTC refuses and whose headers it lacks.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>

namespace shapejit::detail {

// A library may call a device function that the source never names, so those stay unless that fails.
enum class Keep : std::uint8_t { device_code, named_code };

struct DeviceCode {
  std::set<std::string, std::less<>> words;  // that the code which stays can expand to
  std::set<std::string> left_out;            // the names of host functions and variables
};

// Overwrites with blanks: host functions and variables, and the kernels, types and constants that neither `entry` nor
// any device function names. Directives and line numbers stay. Each text must be as logical_lines gives it.
DeviceCode keep_device_code(std::span<std::string* const> texts, const std::string& entry, Keep keep);

}  // namespace shapejit::detail
