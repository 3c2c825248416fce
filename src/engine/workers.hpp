// The process's background compilers, and what keeps any compile safe from fork() and exit().
#pragma once

#include <functional>

namespace shapejit::detail::workers {

// While one lives, fork() and exit() wait: the first would copy locks that are held, and the second would destroy the
// compiler under it. Making one throws once another thread has begun to exit.
class Compiling {
 public:
  Compiling();
  Compiling(const Compiling&) = delete;
  Compiling& operator=(const Compiling&) = delete;
  ~Compiling();
};

// Whether a fork or an exit waits for this thread.
bool holding_up();

// Gets the reason why a job threw or could not be started. It may throw, and may outlive the job's owner.
using OnFailure = std::function<void(const char* reason)>;

// Jobs start in order, on a few threads of low priority. They must not touch a GPU. Throws only std::bad_alloc, and
// then has not taken the job.
void submit(const void* owner, std::function<void()> job, OnFailure failed);

// A forked child inherits the queue but not the threads. This starts new ones if so.
void revive();

void wait_for(const void* owner);

// Drops the owner's jobs that have not started, and waits for the rest.
void cancel(const void* owner);

}  // namespace shapejit::detail::workers
