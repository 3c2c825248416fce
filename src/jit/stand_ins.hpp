// What takes the place of the headers that a CUDA file expects of its host compiler and its framework.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace shapejit::detail {

// The text of each standard header, by its name, for NVRTC. The emulator's compiler has the real ones.
std::map<std::string, std::string> standard_stand_ins();

// The text for a header that is made for the host, such as <torch/extension.h>; none for any other.
std::optional<std::string> host_stand_in(const std::string& name, bool emulated);

}  // namespace shapejit::detail
