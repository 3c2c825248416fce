// shapejit precompile: shape lists become a bundle.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "report.hpp"
#include "request.hpp"

namespace shapejit::cli {
namespace {

// On stderr. A terminal gets one line that is redrawn, and a log a line for each tenth.
class ProgressBar {
 public:
  void operator()(std::size_t done, std::size_t total) {
    constexpr std::size_t kWidth = 30;
    if (!on_terminal_ && std::exchange(tenths_, 10 * done / total) == 10 * done / total) return;
    const std::size_t filled = kWidth * done / total;
    std::cerr << (on_terminal_ ? "\r[" : "[") << std::string(filled, '#') << std::string(kWidth - filled, '.') << "] "
              << done << " of " << counted(total, "kernel") << (on_terminal_ && done < total ? "" : "\n") << std::flush;
  }

 private:
  bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::size_t tenths_ = 0;
};

}  // namespace

int precompile(const Request& request) {
  Precompile job{.archs = request.archs, .output = request.folder, .jobs = request.jobs, .progress = ProgressBar()};
  for (const std::string& list : request.lists) {
    job.shapes = job.shapes.joined(ShapeList::read(list));
    if (std::filesystem::is_directory(list)) job.tuned_in.push_back(list);
    if (request.archs.empty()) std::ranges::copy(archs_of_bundle(list), std::back_inserter(job.archs));
  }
  if (job.output.empty() && request.lists.size() == 1 && std::filesystem::is_directory(request.lists[0]))
    job.output = request.lists[0];

  // The bundles in the environment may be the very ones that are still to be built.
  Options options = options_of(request);
  options.bundles.emplace();
  Engine engine(options);
  std::vector<std::string> named = job.archs;
  std::ranges::copy(archs_of_bundle(job.output), std::back_inserter(named));
  check_device(request, named);
  if (named.empty()) {
    if (const auto arch = local_arch(engine)) job.archs = {*arch};
  }
  const BundleReport made = shapejit::precompile(engine, job);

  if (request.json) {
    print_json({{"bundle", job.output},
                {"archs", made.archs},
                {"shapes", made.shapes},
                {"kernels", made.kernels},
                {"compiled", made.compiled},
                {"stale", made.stale}});
    return 0;
  }
  for (const std::string& file : made.stale) say("removed the stale " + file);
  std::string archs;
  for (const std::string& arch : made.archs) archs += " " + arch;
  say(job.output + ": " + counted(made.shapes, "shape") + ", " + counted(made.kernels, "kernel") + " for" + archs +
      "; " + std::to_string(made.compiled) + " compiled, " + std::to_string(made.kernels - made.compiled) +
      " already there");
  return 0;
}

}  // namespace shapejit::cli
