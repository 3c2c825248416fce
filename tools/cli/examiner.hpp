// One rank of `doctor`. All ranks take the same steps, and learn each other's results, so all hold the same report.
#pragma once

#include <functional>

#include "gathering.hpp"

namespace shapejit::cli {

class Examiner {
 public:
  Examiner(const Options& options, const Seat& seat);

  // Runs `work` on all ranks at once, and returns each one's result. If it throws on any, that is a fault, and there
  // are no results.
  std::optional<std::vector<Json>> step(const std::string& doing, const std::function<Json()>& work);

  // A fault, unless every rank's result has a true "ok".
  bool all_right(const std::string& what, const std::vector<Json>& results);

  void add_fault(const std::string& fault) { report["faults"].push_back(fault); }

  // Collective. Without a transport, the engine's is asked for.
  Group join(std::optional<Transport> transport);

  [[nodiscard]] int rank() const { return gathering.seat().rank; }
  [[nodiscard]] int size() const { return gathering.seat().size; }

  Engine engine;
  Gathering gathering;
  const Device device;
  const OwnedStream stream;
  Json report{{"faults", Json::array()}};

 private:
  Seconds call_timeout_;
};

// Makes the groups, and unless `quick` checks the operators over them and times them. It posts the report as it grows.
void examine_ranks(const Options& options, const Seat& seat, bool quick);

// The built-in ones that take a group.
std::vector<AnyOperator> collective_operators();

// Puts their kernels into the cache.
void compile_operators(Examiner& examiner);

// Their verdicts. It stops at one that fails to run.
Json check_operators(Examiner& examiner, Group& group);

struct MessageSizes {
  std::size_t small, large;  // from each rank
};

MessageSizes message_sizes(const Examiner& examiner);

// The latency and bandwidth of an all-gather: ours, or with `by_nccl_alone` NCCL's own. Null after a fault.
Json time_all_gather(Examiner& examiner, Group& group, bool by_nccl_alone);

}  // namespace shapejit::cli
