#include "gil.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>

namespace shapejit::python {
namespace {

namespace nb = nanobind;

// The exit waits this long for a thread that has made calls to come back and fall asleep, and this long for one that is
// inside the engine.
constexpr std::chrono::milliseconds kPatienceBetweenCalls{250};
constexpr std::chrono::seconds kPatienceInCall{10};

std::atomic<bool> exiting = false;
pthread_t exiting_thread;
std::atomic<int> callers = 0;  // threads that have made a call, and have neither ended nor fallen asleep
int in_engine = 0;             // under the GIL
std::atomic<int> asleep_in_engine = 0;

struct Caller {
  Caller() { ++callers; }
  ~Caller() { --callers; }
  int depth = 0;
  std::optional<nb::python_error> interruption;
};

thread_local Caller caller;

bool must_sleep() { return exiting.load(std::memory_order_acquire) && ::pthread_self() != exiting_thread; }

// From Python 3.12 on, only a thread that holds the GIL has a current state, and the stable ABI can ask for its dict.
bool holds_gil() {
#ifdef Py_LIMITED_API
  return PyThreadState_GetDict() != nullptr;
#else
  return PyGILState_Check() != 0;
#endif
}

[[noreturn]] void sleep_for_good() {
  asleep_in_engine += caller.depth;
  --callers;
  for (;;) ::pause();
}

void stop_other_threads() {
  exiting_thread = ::pthread_self();
  exiting = true;
  const int own_depth = caller.depth;
  const auto start = std::chrono::steady_clock::now();
  while (callers > 1) {
    const bool in_call = in_engine - own_depth > asleep_in_engine;
    if (std::chrono::steady_clock::now() - start > (in_call ? kPatienceInCall : kPatienceBetweenCalls)) return;
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

WithoutGil::WithoutGil() {
  ++caller.depth;
  ++in_engine;
  state_ = PyEval_SaveThread();
  if (must_sleep()) sleep_for_good();
}

WithoutGil::~WithoutGil() {
  if (must_sleep()) sleep_for_good();
  PyEval_RestoreThread(state_);
  --in_engine;
  --caller.depth;
}

WithGil::WithGil() {
  if (must_sleep() && !holds_gil()) sleep_for_good();
  state_ = PyGILState_Ensure();
}

WithGil::~WithGil() { PyGILState_Release(state_); }

bool interrupted() noexcept {
  if (must_sleep() || caller.interruption) return true;
  const WithGil held;
  if (PyErr_CheckSignals() != 0) caller.interruption.emplace();
  return caller.interruption.has_value();
}

void raise_interruption() {
  if (caller.interruption) throw *std::exchange(caller.interruption, std::nullopt);
}

// Other exit handlers may stop and join their threads, so ours must come after all of them. CPython drops the handlers'
// arguments once the last has run, and before it ends other threads. It also drops them unrun, as in a forked worker.
void prepare_for_exit() {
  static bool handlers_have_run = false;
  const nb::capsule last(&handlers_have_run, [](void* /*flag*/) noexcept {
    if (handlers_have_run) stop_other_threads();
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([](nb::handle) { handlers_have_run = true; }), last);
  ::pthread_atfork(nullptr, nullptr, [] {
    in_engine = caller.depth;
    callers = 1;
  });
}

}  // namespace shapejit::python
