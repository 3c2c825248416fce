// A package store makes a bundle's folders links to its own, which are not ours to change.
#pragma once

#include <filesystem>

namespace shapejit::detail {

// If `folder` is a link, puts a real folder in its place, with a link to each thing that it showed. Throws
// std::system_error.
void unfold(const std::filesystem::path& folder);

}  // namespace shapejit::detail
