// NVIDIA's libraries are opened on first use, never linked.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::detail {

// It stays loaded for good: these libraries do not survive being closed.
class SharedLibrary {
 public:
  // Takes the first of `files` that the process has loaded. Else it looks for each in LD_LIBRARY_PATH, the chosen
  // toolkits, NVIDIA's wheels beside the Python package, the loader's own folders, and the other toolkits.
  SharedLibrary(std::string_view title, std::initializer_list<const char*> files, std::string_view remedy);

  template <class Pointer>
  Pointer symbol(const char* name) const {
    return reinterpret_cast<Pointer>(address(name));
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  [[nodiscard]] void* address(const char* name) const;

  void* handle_ = nullptr;
  std::string title_;
  std::string remedy_;
  std::filesystem::path path_;
};

// Where a CUDA toolkit may be, in order of preference.
std::vector<std::filesystem::path> toolkit_roots();

// The folders of NVIDIA's wheels that are installed beside the Python package that holds the file `binary`, if any
// does.
std::vector<std::filesystem::path> wheels_beside(const std::filesystem::path& binary);

// Declares a member that points to the function `name` of the SharedLibrary member `library`. The extra expansion
// follows the macros with which NVIDIA's headers choose a version.
#define SHAPEJIT_QUOTE(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared
#define SHAPEJIT_IMPORT(name) decltype(&::name) name = library.symbol<decltype(&::name)>(SHAPEJIT_QUOTE(name))

}  // namespace shapejit::detail
