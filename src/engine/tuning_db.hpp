// The tuning records of an engine's bundles and cache, found by problem.
#pragma once

#include "core/leaf_mutex.hpp"
#include "engine/kernel_store.hpp"
#include "plan/planner.hpp"
#include "store/tuning_file.hpp"

namespace shapejit::detail {

class TuningDb {
 public:
  explicit TuningDb(KernelStore& store);

  // The names that have won on `gpu`, the latest of each file only, and the newest first.
  std::vector<std::string> of(const Planner& planner, std::string_view problem, const std::string& gpu);
  std::optional<std::string> of(const std::string& own_problem, const std::string& gpu);

  // Throws if the cache cannot hold it.
  void add(TuningRecord record);

 private:
  struct Held {
    TuningRecord record;
    std::size_t file;
  };
  using Index = std::map<std::string, std::vector<const Held*>, std::less<>>;  // by problem, the newest first

  const Index& index_for(const Planner& planner, const std::string& gpu);

  KernelStore& store_;
  LeafMutex mutex_;
  std::deque<Held> held_;  // the newest first
  std::map<std::pair<const Planner*, std::string>, Index> indexes_;
};

// None if this release cannot read the record's shape.
std::optional<std::string> problem_of(const Planner& planner, const TuningRecord& record);

}  // namespace shapejit::detail
