#include "engine/tuning_db.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"

namespace shapejit::detail {

std::optional<std::string> problem_of(const Planner& planner, const TuningRecord& record) {
  try {
    return planner.problem_from_shape(record.shape, record.ranks);
  } catch (const Error& error) {
    log_info(text("a tuning record is not used: {}", error.what()));
    return std::nullopt;
  }
}

// The cache is file 0.
TuningDb::TuningDb(KernelStore& store) : store_(store) {
  const auto hold = [this](std::vector<TuningRecord> records, std::size_t file) {
    for (TuningRecord& record : records) held_.push_front({.record = std::move(record), .file = file});
  };
  hold(store.disk().tuning_records(), 0);
  for (std::size_t i = 0; i < store.bundles().size(); ++i) hold(read_records(store.bundles()[i].root()), i + 1);
  std::ranges::stable_sort(held_, std::greater(), [](const Held& held) { return held.record.time; });
}

const TuningDb::Index& TuningDb::index_for(const Planner& planner, const std::string& gpu) {
  const auto [at, first] = indexes_.try_emplace({&planner, gpu});
  if (!first) return at->second;
  const std::string name = planner.full_name();
  for (const Held& held : held_) {
    if (held.record.op != name || held.record.gpu != gpu) continue;
    const auto problem = problem_of(planner, held.record);
    if (!problem) continue;
    auto& found = at->second[*problem];
    if (std::ranges::find(found, held.file, &Held::file) == found.end()) found.push_back(&held);
  }
  return at->second;
}

std::vector<std::string> TuningDb::of(const Planner& planner, std::string_view problem, const std::string& gpu) {
  const std::lock_guard lock(mutex_);
  const Index& index = index_for(planner, gpu);
  const auto found = index.find(problem);
  if (found == index.end()) return {};
  return texts_of(found->second, [](const Held* held) { return held->record.winner; });
}

std::optional<std::string> TuningDb::of(const std::string& own_problem, const std::string& gpu) {
  const std::lock_guard lock(mutex_);
  const Shape shape{{"problem", own_problem}};
  for (const auto& [record, file] : held_) {
    if (record.op.empty() && record.gpu == gpu && record.shape == shape) return record.winner;
  }
  return std::nullopt;
}

void TuningDb::add(TuningRecord record) {
  using namespace std::chrono;
  const std::lock_guard lock(mutex_);
  record.time = std::max<std::int64_t>(duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count(),
                                       held_.empty() ? 0 : std::min(held_.front().record.time, INT64_MAX - 1) + 1);
  try {
    store_.disk().add(record);
  } catch (const std::runtime_error& error) {
    fail(ErrorKind::unavailable,
         "the winner, {}, cannot be stored: {}; set SHAPEJIT_CACHE_DIR to a private, writable folder", record.winner,
         error.what());
  }
  held_.push_front({.record = std::move(record), .file = 0});
  indexes_.clear();
}

}  // namespace shapejit::detail
