#include "device/emulator/fiber.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <memory>

#include "core/error.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace shapejit::detail::emulated {
namespace {

constexpr std::size_t kStackBytes = Fiber::kStackBytes;
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;

#ifdef __SANITIZE_ADDRESS__
constexpr auto* before_switch = &__sanitizer_start_switch_fiber;
constexpr auto* after_switch = &__sanitizer_finish_switch_fiber;
#else
void before_switch(void** /*saved*/, const void* /*bottom*/, std::size_t /*size*/) {}
void after_switch(void* /*saved*/, const void** /*bottom*/, std::size_t* /*size*/) {}
#endif

// Boost's own allocators need a part of its library that is not position-independent.
struct MappedStack {
  char* bottom;

  [[nodiscard]] boost::context::stack_context allocate() const {
    boost::context::stack_context stack;
    stack.size = kStackBytes;
    stack.sp = bottom + kStackBytes;
    return stack;
  }
  void deallocate(boost::context::stack_context& /*stack*/) const noexcept {
    ::munmap(bottom - kGuardBytes, kGuardBytes + kStackBytes);
  }
};

// A guard costs two of the 65,530 mappings that Linux allows a process. Dozens of ranks in one process need more stacks
// than that, so the later ones have only a gap.
MappedStack map_stack() {
  constexpr unsigned kMostGuards = 16384;
  static std::atomic<unsigned> stacks = 0;
  const bool guarded = stacks++ < kMostGuards;
  void* start = ::mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (start == MAP_FAILED || (guarded && ::mprotect(start, kGuardBytes, PROT_NONE) != 0)) {
    fail(ErrorKind::device,
         "the emulator could not map a thread's stack: {}; use fewer ranks, or raise vm.max_map_count",
         system_message(errno));
  }
  return {static_cast<char*>(start) + kGuardBytes};
}

}  // namespace

void set_addressable([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes,
                     [[maybe_unused]] bool addressable) {
#ifdef __SANITIZE_ADDRESS__
  (addressable ? __asan_unpoison_memory_region : __asan_poison_memory_region)(start, bytes);
#endif
}

Fiber::Fiber(std::function<void()> body) : body_(std::move(body)), bottom_(map_stack().bottom) { restart(); }

void Fiber::restart() {
  if (outer_stack_.bottom != nullptr) set_addressable(bottom_, kStackBytes, true);
  // Destroying these would unwind.
  std::construct_at(&inside_);
  std::construct_at(&outside_);
  const MappedStack stack{bottom_};
  inside_ =
      boost::context::fiber(std::allocator_arg, stack, [this](boost::context::fiber&& caller) -> boost::context::fiber {
        outside_ = std::move(caller);
        after_switch(nullptr, &outer_stack_.bottom, &outer_stack_.size);
        for (;;) {
          body_();
          leave();
        }
      });
}

bool Fiber::is_on_stack(const void* address) const {
  return reinterpret_cast<std::size_t>(address) - reinterpret_cast<std::size_t>(bottom_) < kStackBytes;
}

bool Fiber::is_beyond_stack(const void* address) const {
  return reinterpret_cast<std::size_t>(bottom_) - reinterpret_cast<std::size_t>(address) <= kGuardBytes;
}

void Fiber::enter() {
  void* saved = nullptr;
  before_switch(&saved, bottom_, kStackBytes);
  inside_ = std::move(inside_).resume();
  after_switch(saved, nullptr, nullptr);
}

void Fiber::leave() {
  void* saved = nullptr;
  before_switch(&saved, outer_stack_.bottom, outer_stack_.size);
  outside_ = std::move(outside_).resume();
  after_switch(saved, &outer_stack_.bottom, &outer_stack_.size);
}

}  // namespace shapejit::detail::emulated
