#include "core/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/toolkits.hpp"

namespace shapejit::detail {

bool driver_runs(int release) {
  static const int version = [] {
    int number = 0;
    try {
      SharedLibrary("the NVIDIA driver", {"libcuda.so.1"}, "").symbol<int (*)(int*)>("cuDriverGetVersion")(&number);
    } catch (const Error& error) {
      log_debug(error.what());
    }
    return number;
  }();
  return version == 0 || release <= version / 1000;
}

SharedLibrary::SharedLibrary(std::string_view title, std::initializer_list<LibraryFile> files, std::string_view remedy)
    : title_(title), remedy_(remedy) {
  const auto attempt = [this](const std::filesystem::path& file, int flags) {
    if (handle_ == nullptr) handle_ = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL | flags);
  };
  std::string reason;
  const std::vector<std::filesystem::path> folders = library_folders();
  std::vector<const char*> fitting, too_new;
  for (const LibraryFile& file : files)
    (file.release == 0 || driver_runs(file.release) ? fitting : too_new).push_back(file.name);
  for (const auto& names : {fitting, too_new}) {
    for (const char* name : names) attempt(name, RTLD_NOLOAD);
    for (const char* name : names) {
      for (const auto& folder : folders) {
        attempt(folder / name, 0);
        if (handle_ == nullptr && folder.empty() && reason.empty()) reason = ::dlerror();
      }
    }
  }
  if (handle_ == nullptr) fail(ErrorKind::unavailable, "{} was not found ({}); {}", title, reason, remedy);
  if (link_map* loaded = nullptr; ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0)
    path_ = loaded->l_name;
  log_debug(text("opened {}", path_.string()));
}

void* SharedLibrary::address(const char* name) const {
  void* found = ::dlsym(handle_, name);
  if (found == nullptr)
    fail(ErrorKind::unavailable, "{} at {} is too old: it has no {}; {}", title_, path_.string(), name, remedy_);
  return found;
}

}  // namespace shapejit::detail
