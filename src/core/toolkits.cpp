#include "core/toolkits.hpp"

#include <algorithm>

#include "core/build.hpp"
#include "core/files.hpp"
#include "core/package.hpp"
#include "core/text.hpp"

namespace shapejit::detail {
namespace {

using Folders = std::vector<std::filesystem::path>;

// CUDA 13's wheels share nvidia/cu13. NCCL's, and each of CUDA 12's, has a folder beside it.
Folders wheels_in(const std::filesystem::path& nvidia) {
  return mapped<std::filesystem::path>(list_folder(nvidia).names, [&](const auto& name) { return nvidia / name; });
}

void add_toolkit(Folders& roots, const std::filesystem::path& root) {
  if (root.empty()) return;
  roots.push_back(root);
  const std::filesystem::path parent = (root / "..").lexically_normal().parent_path();
  if (parent.filename() == "nvidia" && parent.parent_path().filename().string().ends_with("-packages"))
    std::ranges::copy(wheels_in(parent), std::back_inserter(roots));
}

// Those that the user has named or installed for shapejit.
Folders chosen_toolkits() {
  Folders roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) add_toolkit(roots, environment(variable).value_or(""));
  std::ranges::copy(wheels_beside(own_binary()), std::back_inserter(roots));
  return roots;
}

Folders other_toolkits() {
  Folders roots{"/usr/local/cuda"};
  add_toolkit(roots, kBuildToolkit);
  return roots;
}

}  // namespace

Folders wheels_beside(const std::filesystem::path& binary) {
  const auto package = package_holding(binary);
  return package ? wheels_in(package->parent_path() / "nvidia") : Folders();
}

Folders toolkit_headers(const std::filesystem::path& preferred) {
  struct Part {
    const char* landmark;
    std::vector<const char*> places;  // within a root
  };
  // CUDA 12's wheels keep each of these apart.
  static const std::vector<Part> kParts{{"cuda_fp16.h", {"include"}},         {"crt/mma.h", {"include"}},
                                        {"cub", {"include/cccl", "include"}}, {"curand_kernel.h", {"include"}},
                                        {"cufftdx.hpp", {"include"}},         {"cute", {"external/cutlass/include"}}};
  Folders roots, found;
  add_toolkit(roots, preferred);
  for (const Folders& more : {chosen_toolkits(), other_toolkits()}) roots.insert(roots.end(), more.begin(), more.end());
  for (const Part& part : kParts) {
    Folders folders;
    for (const auto& root : roots) {
      for (const char* place : part.places) folders.push_back(root / place);
    }
    std::error_code missing;
    const auto has_it = [&](const auto& folder) { return std::filesystem::exists(folder / part.landmark, missing); };
    const auto first = std::ranges::find_if(folders, has_it);
    if (first != folders.end() && std::ranges::count(found, *first) == 0) found.push_back(*first);
  }
  return found;
}

Folders library_folders() {
  Folders folders;
  for (const std::string& folder : split(environment("LD_LIBRARY_PATH").value_or(""), ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  const auto add = [&folders](const Folders& roots) {
    for (const auto& root : roots) folders.insert(folders.end(), {root / "lib64", root / "lib"});
  };
  add(chosen_toolkits());
  folders.emplace_back();
  add(other_toolkits());
  return folders;
}

}  // namespace shapejit::detail
