#pragma once

#include <atomic>
#include <utility>

namespace shapejit::detail {

// A list that any thread may search or add to without a lock. Items never move, and go only with the list.
template <class T>
class GrowOnlyList {
 public:
  ~GrowOnlyList() {
    for (Node* node = head_; node != nullptr;) delete std::exchange(node, node->next);
  }

  template <class Matches>
  T* find(Matches matches) const {
    for (Node* node = head_.load(std::memory_order_acquire); node != nullptr; node = node->next) {
      if (matches(node->item)) return &node->item;
    }
    return nullptr;
  }

  template <class... Args>
  T& add(Args&&... arguments) {
    auto* node = new Node{T(std::forward<Args>(arguments)...), head_.load()};
    while (!head_.compare_exchange_weak(node->next, node)) {
    }
    return node->item;
  }

 private:
  struct Node {
    T item;
    Node* next;
  };

  std::atomic<Node*> head_ = nullptr;
};

}  // namespace shapejit::detail
