#include "lists/trace.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "lists/list_contents.hpp"

namespace shapejit::detail {

Trace::Trace(const std::string& path) {
  std::error_code ignored;
  if (!path.empty()) file_.emplace(std::filesystem::absolute(path, ignored));
}

void Trace::append(const std::function<std::vector<std::string>()>& lines) {
  if (!file_) return;
  try {
    std::error_code ignored;
    std::filesystem::create_directories(file_->path().parent_path(), ignored);
    file_->add(lines());
  } catch (const std::runtime_error& error) {
    if (!warned_.exchange(true)) log_warning(text("the trace (SHAPEJIT_TRACE) is incomplete: {}", error.what()));
  }
}

void Trace::add(const ProblemRef& problem) {
  append([&] {
    const ListedShape listed = problem.planner->shape_of(problem.call);
    std::string line = format_shape_line(listed);
    if (problem.planner->problem_from_shape(listed.shape, listed.ranks) != problem.bytes)
      log_warning(text("{} does not have the plans of the call that it traces; please report this", line));
    if (!listed.defined) return std::vector{std::move(line)};
    const ListedOperator defined = capture(*listed.defined);
    return std::vector{format_definition(*defined.of), format_operator_line(defined), std::move(line)};
  });
}

void Trace::add(const KernelSpec& spec) {
  append([&] {
    const ListedKernel kernel = capture(spec);
    return std::vector{format_definition(*kernel.of), format_kernel_line(kernel)};
  });
}

void Trace::add_group(int ranks) {
  append([&] { return std::vector{format_shape_line({.op = std::string(kGroupOp), .ranks = ranks})}; });
}

}  // namespace shapejit::detail
