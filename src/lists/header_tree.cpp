#include "lists/header_tree.hpp"

#include "core/error.hpp"
#include "core/files.hpp"
#include "jit/header_libraries.hpp"

namespace shapejit::detail {

namespace fs = std::filesystem;

HeaderTree read_tree(std::span<const std::string> files, const std::vector<fs::path>& libraries) {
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
    if (!tree.contains(at) && !is_in_any(at, libraries))
      tree.insert({at, {.kind = TreeNode::Kind::file, .contents = read_file(at).value_or("")}});
  }
  std::erase_if(tree, [&](const auto& node) { return is_in_any(node.first, libraries); });
  for (const fs::path& library : libraries) tree[library] = {.kind = TreeNode::Kind::library, .contents = {}};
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
  // Last, so that nothing is written through them.
  for (const auto& [path, node] : tree) {
    if (node.kind != TreeNode::Kind::library) continue;
    if (!fs::is_directory(path))
      reject("a template uses the header library {}, which is too large for a list to hold; install it at that path",
             path);
    const fs::path at = under(root, path);
    if (!is_in_any(fs::weakly_canonical(at.parent_path()), {fs::canonical(root)}))
      reject("the header library {} is within another; list only the outer one", path);
    fs::remove_all(at);  // the empty folders of include paths
    fs::create_directory_symlink(path, at);
  }
}

}  // namespace shapejit::detail
