#include "core/package.hpp"

#include <dlfcn.h>
#include <link.h>

namespace shapejit::detail {

std::filesystem::path own_binary() {
  Dl_info symbol{};
  void* object = nullptr;
  if (::dladdr1(reinterpret_cast<void*>(&own_binary), &symbol, &object, RTLD_DL_LINKMAP) == 0) return {};
  const char* name = static_cast<const link_map*>(object)->l_name;
  if (*name != '\0') return name;
  // A program has no name there, and its first argument may be a link or a bare word.
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::optional<std::filesystem::path> package_holding(const std::filesystem::path& binary) {
  // The module is in the package, and the command in a folder of it.
  const std::filesystem::path folder = binary.lexically_normal().parent_path();
  for (const std::filesystem::path& package : {folder, folder.parent_path()}) {
    std::error_code missing;
    if (package.filename() == "shapejit" && std::filesystem::exists(package / "__init__.py", missing)) return package;
  }
  return std::nullopt;
}

}  // namespace shapejit::detail
