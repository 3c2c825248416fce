// NVIDIA's libraries are opened on first use, never linked.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace shapejit::detail {

// Whether the installed driver, if there is one, runs what a major release of CUDA makes. It is not started for this.
bool driver_runs(int release);

struct LibraryFile {
  LibraryFile(const char* file, int of_release = 0) : name(file), release(of_release) {}

  const char* name;
  int release;  // of CUDA, if the driver must be as recent
};

// It stays loaded for good: these libraries do not survive being closed.
class SharedLibrary {
 public:
  // Takes the first of `files` that the process has loaded. Else it looks for each in library_folders(). One that
  // is too new for the driver is the last resort, since it can still compile for other machines.
  SharedLibrary(std::string_view title, std::initializer_list<LibraryFile> files, std::string_view remedy);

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
