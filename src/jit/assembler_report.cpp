#include "jit/assembler_report.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace shapejit::detail {
namespace {

// Of "... 920 bytes spill stores, ...". A figure of 0 may be missing.
std::size_t figure_before(std::string_view report, std::string_view unit) {
  const auto end = report.find(unit);
  if (end == report.npos) return 0;
  report = report.substr(0, end);
  return static_cast<std::size_t>(parse_number(report.substr(report.find_last_not_of("0123456789") + 1)).value_or(0));
}

}  // namespace

std::string take_assembler_report(std::string& log, const std::string& symbol) {
  std::vector<std::string> others;
  std::string figures;
  bool is_ours = false;
  for (std::string& line : split(log, '\n')) {
    if (line.find("Function properties for ") != line.npos) is_ours = line.ends_with(" " + symbol);
    if (!line.starts_with("ptxas info") && line.find(" bytes stack frame") == line.npos) {
      others.push_back(std::move(line));
    } else if (is_ours && line.find(" Used ") != line.npos) {
      figures += line.substr(line.find(':') + 1);
    } else if (is_ours && line.find(" bytes stack frame") != line.npos) {
      figures += line.substr(line.find_first_of("0123456789")) + ",";
    }
  }
  log = join(others, "\n");
  return figures;
}

Usage parse_usage(std::string_view figures) {
  return {.registers = figure_before(figures, " registers"),
          .shared_bytes = figure_before(figures, " bytes smem"),
          .local_bytes = std::max(figure_before(figures, " bytes stack frame"),
                                  figure_before(figures, " bytes cumulative stack size")),
          .spill_store_bytes = figure_before(figures, " bytes spill stores"),
          .spill_load_bytes = figure_before(figures, " bytes spill loads")};
}

}  // namespace shapejit::detail
