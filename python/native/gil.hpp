// Leaving and retaking the GIL, in a way that survives Ctrl-C and the interpreter's exit.
#pragma once

#include <nanobind/nanobind.h>

#include <type_traits>

namespace shapejit::python {

// Once the interpreter is exiting, any other thread that leaves or takes the GIL through these sleeps for good. CPython
// would end it by unwinding its stack, which C++ answers with an abort.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// For what the engine calls back.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  PyGILState_STATE state_;
};

// For Options::interrupted: runs the signal handlers, and keeps what one raises. Also true during the exit.
bool interrupted() noexcept;

// Throws what `interrupted` has kept for this thread, if anything.
void raise_interruption();

// An interruption takes the place of the result, and of the failure that it has caused.
template <class Work>
auto without_gil(Work work) {
  struct Nothing {};
  const auto run = [&] {
    const WithoutGil released;
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return Nothing();
    } else {
      return work();
    }
  };
  try {
    auto result = run();
    raise_interruption();
    if constexpr (!std::is_void_v<decltype(work())>) return result;
  } catch (const std::exception&) {
    raise_interruption();
    throw;
  }
}

// Called once, when the module loads.
void prepare_for_exit();

}  // namespace shapejit::python
