// Compiles a kernel again and again, with memory running out at each allocation in turn, and prints how that went.
// It is a program of its own because it replaces operator new.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <shapejit/shapejit.hpp>

namespace {

std::atomic<long> allocations_left = -1;  // negative for no limit
std::atomic<bool> ran_out = false, in_background = false, recovers = false, no_threads = false;

bool may_allocate() {
  if (allocations_left < 0 || (::gettid() != ::getpid()) != in_background) return true;
  if (allocations_left > 0) return --allocations_left >= 0;
  ran_out = true;
  if (recovers) allocations_left = -1;
  return false;
}

}  // namespace

void* operator new(std::size_t bytes) {
  void* memory = may_allocate() ? std::malloc(bytes + 1) : nullptr;
  return memory != nullptr ? memory : throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                              void* argument) noexcept {
  const auto real = reinterpret_cast<decltype(&pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"));
  return no_threads ? EAGAIN : real(thread, attributes, start, argument);
}

int main(int /*argc*/, char** argv) try {
  using namespace shapejit;
  const std::string mode = argv[1];
  in_background = mode != "blocking";
  recovers = mode == "once";
  no_threads = mode == "threads";
  std::atomic<int> warnings = 0;
  set_log_handler([&](LogLevel /*level*/, std::string_view /*message*/) { ++warnings; });
  Engine engine({.device = Backend::emulator});
  KernelSpec spec{.source = "__global__ void k(int*) {}", .entry = "k", .constants = {{"N", 0L}}};
  int failures = 0, fallbacks = 0;
  for (long limit = 0; limit == 0 || ran_out.exchange(false); limit += 1 + limit / 80) {
    spec.constants[0].value = limit;
    allocations_left = no_threads ? -1 : limit;
    if (in_background) {
      const auto kernel = compile_async<void(int*)>(engine, spec, [&](const Launch&, int*) { ++fallbacks; });
      engine.wait_for_compiles();
      if (!no_threads && !ran_out) break;
      ++failures;
      if (!recovers) kernel({}, nullptr);
    } else {
      try {
        engine.build(spec, "emulator");
      } catch (const Error& error) {
        failures += std::string_view(error.what()).find("out of memory") != std::string_view::npos ? 1 : 0;
      }
    }
    allocations_left = -1;
  }
  allocations_left = -1;
  no_threads = false;
  set_log_handler({});
  std::printf("%d %d %d\n", failures, fallbacks, warnings.load());
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
