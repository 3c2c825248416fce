// `doctor` holds each operator that takes a group against its reference.
#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <mutex>
#include <numeric>
#include <thread>

#include "examiner.hpp"
#include "operands.hpp"
#include "supervisor.hpp"

namespace shapejit::cli {
namespace {

std::vector<KernelSpec> kernels_to_check(int ranks, const std::string& arch) {
  std::vector<KernelSpec> kernels;
  for (const AnyOperator& op : collective_operators()) {
    const std::vector<PlanInfo> plans = op.explain(op.sample_shape(ranks), ranks, arch);
    for (const StepInfo& step : plans.at(0).steps) {
      if (step.kernel) kernels.push_back(*step.kernel);
    }
  }
  return kernels;
}

Json verdict_of_rank(Examiner& examiner, Group& group, const AnyOperator& op, Shape shape) {
  const int rank = group.rank(), ranks = group.size();
  Arrays inputs;
  op.complete(shape, inputs, 0);
  Operands operands(examiner.engine, shape, op.shard(shape, inputs, rank, ranks), op.outputs(shape, rank, ranks),
                    examiner.stream, examiner.device);
  op.call(examiner.engine, shape, operands.tensors(), &group, examiner.stream);
  examiner.engine.check(examiner.stream, examiner.device);
  const Verdict verdict = op.verify(shape, inputs, operands.download(examiner.stream), rank, ranks);
  // JSON has no infinity.
  constexpr double kLargest = std::numeric_limits<double>::max();
  return {{"ok", verdict.ok()}, {"error", std::min(kLargest, verdict.error)}, {"tolerance", verdict.tolerance}};
}

}  // namespace

std::vector<AnyOperator> collective_operators() {
  std::vector<AnyOperator> found;
  for (const Operator* op : operators()) {
    if (op->signature->collective) found.emplace_back(*op);
  }
  return found;
}

// Each rank goes through all kernels, since hosts need not share a cache, but starts with a share of its own. Where
// they do share one, its locks let each kernel be compiled once.
void compile_operators(Examiner& examiner) {
  const std::string arch = examiner.engine.device_info(examiner.device).arch;
  const std::vector<KernelSpec> kernels = kernels_to_check(examiner.size(), arch);
  const auto rank = static_cast<std::size_t>(examiner.rank()), ranks = static_cast<std::size_t>(examiner.size());
  std::vector<std::size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partition(order, [&](std::size_t index) { return index % ranks == rank; });

  std::atomic<std::size_t> next = 0;
  std::mutex posting;
  const auto work = [&] {
    for (std::size_t place = next++; place < order.size(); place = next++) {
      std::unique_lock lock(posting);
      post_progress(examiner.gathering.seat(), "compiling");
      lock.unlock();
      examiner.engine.build(kernels[order[place]], arch);
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp<std::size_t>(std::thread::hardware_concurrency() / ranks, 1, order.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async | std::launch::deferred, work);
  for (auto& thread : threads) thread.get();
  examiner.gathering.share({});
}

Json check_operators(Examiner& examiner, Group& group) {
  Json verdicts = Json::array();
  for (const AnyOperator& op : collective_operators()) {
    const Shape shape = op.sample_shape(group.size());
    const std::string what = op.name() + " over " + to_string(group.transport());
    const auto results = examiner.step("checking " + what, [&] { return verdict_of_rank(examiner, group, op, shape); });
    verdicts.push_back({{"op", op.name()}, {"shape", shape}, {"ok", false}});
    if (!results) break;
    verdicts.back().update(
        *std::ranges::max_element(*results, {}, [](const Json& each) { return each["error"].get<double>(); }));
    verdicts.back()["ok"] = examiner.all_right(what, *results);
  }
  return verdicts;
}

}  // namespace shapejit::cli
