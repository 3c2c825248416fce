// Records what a program meets in a shape list. No trouble with it ever fails a call.
#pragma once

#include <atomic>
#include <optional>

#include "plan/planner.hpp"
#include "store/line_file.hpp"

namespace shapejit::detail {

class Trace {
 public:
  // Records nothing if `path` is empty.
  explicit Trace(const std::string& path);

  void add(const ProblemRef& problem);
  void add(const KernelSpec& spec);
  void add_group(int ranks);

 private:
  void append(const std::function<std::vector<std::string>()>& lines);

  std::optional<LineFile> file_;
  std::atomic<bool> warned_ = false;
};

}  // namespace shapejit::detail
