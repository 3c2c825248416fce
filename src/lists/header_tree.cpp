#include "lists/header_tree.hpp"

#include "core/files.hpp"

namespace shapejit::detail {

namespace fs = std::filesystem;

HeaderTree read_tree(std::span<const std::string> files) {
  HeaderTree tree;
  for (const std::string& file : files) {
    fs::path at;
    for (const fs::path& part : fs::absolute(file)) {
      if (part == "..") {
        tree.insert({at, {.kind = TreeNode::Kind::folder, .contents = {}}});
        at = at.parent_path();
      } else if (part != ".") {
        at /= part;
        if (fs::is_symlink(at))
          at = tree.insert({at, {.kind = TreeNode::Kind::link, .contents = fs::canonical(at)}}).first->second.contents;
      }
    }
    if (!tree.contains(at)) tree.insert({at, {.kind = TreeNode::Kind::file, .contents = read_file(at).value_or("")}});
  }
  return tree;
}

fs::path under(const fs::path& root, const std::string& absolute) { return root / fs::path(absolute).relative_path(); }

void write_tree(const HeaderTree& tree, const fs::path& root) {
  for (const auto& [path, node] : tree) {
    const fs::path at = under(root, path);
    fs::create_directories(node.kind == TreeNode::Kind::folder ? at : at.parent_path());
    if (node.kind == TreeNode::Kind::file) replace_file(at, node.contents);
    if (node.kind == TreeNode::Kind::link) fs::create_symlink(under(root, node.contents), at);
  }
}

}  // namespace shapejit::detail
