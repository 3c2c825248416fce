// The part of the file system that a template's includes pass through, so that it compiles alike elsewhere.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace shapejit::detail {

struct TreeNode {
  enum class Kind : std::uint8_t { file, link, folder, library };  // the last is a folder that is named, and not copied

  Kind kind;
  std::string contents;  // a file's text, or the path that a link leads to
};

// By absolute path, with no "..".
using HeaderTree = std::map<std::string, TreeNode>;

// `libraries` are real paths.
HeaderTree read_tree(std::span<const std::string> files, const std::vector<std::filesystem::path>& libraries);

// Where `absolute` is in a tree that was written under `root`.
std::filesystem::path under(const std::filesystem::path& root, const std::string& absolute);

// Nothing in it leads out of `root`, but for a link to each library. Throws std::system_error, or Error if one is
// missing.
void write_tree(const HeaderTree& tree, const std::filesystem::path& root);

}  // namespace shapejit::detail
