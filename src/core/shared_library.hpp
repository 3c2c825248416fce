// NVIDIA's libraries are opened on first use, never linked.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace shapejit::detail {

// It stays loaded for good: these libraries do not survive being closed.
class SharedLibrary {
 public:
  // Takes the first of `files` that the process has loaded. Else it looks for each in library_folders().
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

// Declares a member that points to the function `name` of the SharedLibrary member `library`. The extra expansion
// follows the macros with which NVIDIA's headers choose a version.
#define SHAPEJIT_QUOTE(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name being declared
#define SHAPEJIT_IMPORT(name) decltype(&::name) name = library.symbol<decltype(&::name)>(SHAPEJIT_QUOTE(name))

}  // namespace shapejit::detail
