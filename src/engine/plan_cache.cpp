#include "engine/plan_cache.hpp"

#include <map>
#include <mutex>

namespace shapejit::detail {

const ReadyPlan& PlanCache::plan_for(const ProblemRef& problem, Stream stream, const ReadSection& /*reading*/,
                                     Ticket& ticket) {
  ticket.generation = generation_;  // first, so that it has expired if the node is unlinked after all
  ticket.node = find(problem);
  if (ticket.node == nullptr) ticket.node = &add(problem, stream);
  return use(*ticket.node, stream);
}

PlanCache::Node& PlanCache::add(const ProblemRef& problem, Stream stream) {
  free_retired();
  std::list<Node> made;
  Node& node = made.emplace_back(loader_, problem, stream);
  const std::lock_guard lock(mutex_);
  if (Node* other = find(problem)) return *other;  // another thread was faster, with the same kernels
  if (nodes_.size() >= *loader_.resources().options.loaded_limit) retire_oldest();
  nodes_.splice(nodes_.end(), made);
  node.used = ++misses_;
  node.next = bucket_of(node.hash).load();
  bucket_of(node.hash) = &node;
  return node;
}

// An eighth at once, since a grace period and an unloading are not cheap.
void PlanCache::retire_oldest() {
  std::multimap<std::uint64_t, std::list<Node>::iterator> by_use;
  for (auto node = nodes_.begin(); node != nodes_.end(); ++node) by_use.emplace(node->used, node);
  std::vector<std::list<Node>::iterator> oldest;
  for (auto entry = by_use.begin(); oldest.size() < by_use.size() / 8 + 1; ++entry) oldest.push_back(entry->second);
  retire(oldest);
}

void PlanCache::forget(const Planner& planner) {
  const std::lock_guard lock(mutex_);
  std::vector<std::list<Node>::iterator> own;
  for (auto node = nodes_.begin(); node != nodes_.end(); ++node) {
    if (&node->slot.planner() == &planner) own.push_back(node);
  }
  retire(own);
}

void PlanCache::retire(std::span<const std::list<Node>::iterator> nodes) {
  std::list<Node> unlinked;
  for (const auto& node : nodes) {
    std::atomic<Node*>* link = &bucket_of(node->hash);
    while (*link != &*node) link = &link->load()->next;
    *link = node->next.load();
    unlinked.splice(unlinked.end(), nodes_, node);
  }
  ++generation_;
  retired_.push_back({.nodes = std::move(unlinked)});
}

// Their kernels stay with the loader, which releases those that nothing else holds.
void PlanCache::free_retired() {
  std::list<Retired> unread;
  const std::lock_guard lock(mutex_);
  while (!retired_.empty() && retired_.front().grace.over()) unread.splice(unread.end(), retired_, retired_.begin());
}

void PlanCache::list(std::vector<PlanRecord>& records) const {
  const std::lock_guard lock(mutex_);
  for (const Node& node : nodes_) records.push_back(node.slot.record());
}

}  // namespace shapejit::detail
