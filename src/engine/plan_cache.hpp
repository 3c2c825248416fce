// The plans that one context keeps ready: no more than a limit, and of those the most recently used.
#pragma once

#include <array>
#include <atomic>
#include <list>

#include "core/grace.hpp"
#include "core/leaf_mutex.hpp"
#include "engine/plan_slot.hpp"

namespace shapejit::detail {

class PlanCache {
  struct Node;

 public:
  explicit PlanCache(Loader& loader) : loader_(loader) {}

  // Finds a problem's plan again without a search, until any plan is dropped.
  struct Ticket {
    Node* node = nullptr;
    std::uint64_t generation = 0;
  };

  // A plan lasts as long as the caller's section. Neither takes a lock once the problem's plan is settled.
  const ReadyPlan& plan_for(const ProblemRef& problem, Stream stream, const ReadSection& reading, Ticket& ticket);

  // Null if the ticket has expired.
  const ReadyPlan* plan_at(const Ticket& ticket, Stream stream, const ReadSection& /*reading*/) {
    return ticket.generation == generation_.load(std::memory_order_acquire) ? &use(*ticket.node, stream) : nullptr;
  }

  // Drops an operator's plans, so that each is chosen again.
  void forget(const Planner& planner);

  void list(std::vector<PlanRecord>& records) const;

 private:
  struct Node {
    Node(Loader& loader, const ProblemRef& problem, Stream stream)
        : hash(problem.hash), slot(loader, problem, stream) {}

    std::atomic<Node*> next = nullptr;
    std::atomic<std::uint64_t> used = 0;  // counted in misses, so that warm calls only read it
    std::uint64_t hash;
    PlanSlot slot;
  };

  struct Retired {
    std::list<Node> nodes;
    GracePeriod grace{};
  };

  static constexpr int kBucketBits = 10;

  std::atomic<Node*>& bucket_of(std::uint64_t hash) { return buckets_[hash >> (64 - kBucketBits)]; }

  Node* find(const ProblemRef& problem) {
    Node* node = bucket_of(problem.hash);
    while (node != nullptr && !node->slot.serves(problem)) node = node->next;
    return node;
  }

  const ReadyPlan& use(Node& node, Stream stream) {
    const std::uint64_t now = misses_.load(std::memory_order_relaxed);
    if (node.used.load(std::memory_order_relaxed) != now) node.used.store(now, std::memory_order_relaxed);
    return node.slot.plan(stream);
  }

  Node& add(const ProblemRef& problem, Stream stream);
  void retire(std::span<const std::list<Node>::iterator> nodes);
  void retire_oldest();
  void free_retired();

  Loader& loader_;
  std::atomic<std::uint64_t> misses_ = 0, generation_ = 1;
  std::array<std::atomic<Node*>, 1U << kBucketBits> buckets_{};
  mutable LeafMutex mutex_;
  std::list<Node> nodes_;
  std::list<Retired> retired_;
};

}  // namespace shapejit::detail
