#include "examiner.hpp"

#include <algorithm>
#include <cstdlib>

#include "supervisor.hpp"

namespace shapejit::cli {
namespace {

// Ranks meet before each step, and have nothing left to compile, so they need not wait long for each other.
Seconds call_timeout_of(const Engine& engine) {
  const char* const chosen = std::getenv("SHAPEJIT_TIMEOUT");
  return chosen != nullptr && *chosen != '\0' ? *engine.options().timeout : Seconds(15);
}

}  // namespace

Examiner::Examiner(const Options& options, const Seat& seat)
    : engine(options),
      gathering(seat, *engine.options().timeout),
      device(gathering.device(engine)),
      stream(engine, device),
      call_timeout_(call_timeout_of(engine)) {}

std::optional<std::vector<Json>> Examiner::step(const std::string& doing, const std::function<Json()>& work) {
  post_progress(gathering.seat(), doing);
  gathering.share({}, 2 * call_timeout_);
  Json mine;
  try {
    mine["result"] = work();
  } catch (const Error& error) {
    mine["error"] = error.what();
  }
  std::vector<Json> all = gathering.share(mine, 2 * call_timeout_);
  std::map<std::string, std::vector<int>> ranks_by_error;
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (all[index].contains("error")) ranks_by_error[all[index]["error"]].push_back(static_cast<int>(index));
    all[index] = Json(all[index]["result"]);
  }
  for (const auto& [error, ranks] : ranks_by_error)
    add_fault(ranks_named(ranks).append(" failed while ").append(doing).append(": ").append(error));
  post_report(gathering.seat(), report);
  return ranks_by_error.empty() ? std::optional(all) : std::nullopt;
}

bool Examiner::all_right(const std::string& what, const std::vector<Json>& results) {
  std::vector<int> wrong;
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (results[index].at("ok") != true) wrong.push_back(static_cast<int>(index));
  }
  if (!wrong.empty()) add_fault(what + " gave a wrong result on " + ranks_named(wrong));
  return wrong.empty();
}

Group Examiner::join(std::optional<Transport> transport) {
  post_progress(gathering.seat(), "making a group");
  return gathering.join(engine, {.device = device, .timeout = call_timeout_, .transport = transport});
}

}  // namespace shapejit::cli
