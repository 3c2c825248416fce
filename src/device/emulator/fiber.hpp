// A stack of its own that can be left and entered again, with AddressSanitizer told of each switch.
#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <functional>

namespace shapejit::detail::emulated {

// Tells AddressSanitizer, if the build has it, whether code may touch these bytes.
void set_addressable(void* start, std::size_t bytes, bool addressable);

// Never destroy one: its body does not end.
class Fiber {
 public:
  static constexpr std::size_t kStackBytes = std::size_t{256} << 10;

  // Runs `body` again each time that it has returned and the fiber is entered.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void enter();
  void leave();  // from inside

  // Forgets where it was, without unwinding, so that it next starts its body afresh.
  void restart();

  [[nodiscard]] bool is_on_stack(const void* address) const;
  [[nodiscard]] bool is_beyond_stack(const void* address) const;

 private:
  struct Stack {
    const void* bottom = nullptr;
    std::size_t size = 0;
  };

  std::function<void()> body_;
  boost::context::fiber inside_;
  boost::context::fiber outside_;
  char* bottom_;
  Stack outer_stack_;
};

}  // namespace shapejit::detail::emulated
