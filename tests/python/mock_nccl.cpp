// An NCCL for mock_driver.cpp, which carries nothing. Like the real one, it waits inside its calls if
// NCCL_COMM_BLOCKING is set, and otherwise says that they are in progress.
//
// MOCK_STALLS says where rank 1 stays away: at "init", at the first transfer ("connect"), at a "call" after the group
// is made, or at "destroy". If this is preloaded, a wait to connect makes the clock leap past the patience for that.
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

#include "common/abi.cuh"

struct ncclComm {
  int rank = 0, rounds = 0;
  std::atomic<bool> pending = false, connecting = false, aborted = false;
};

namespace {

constexpr int kDone = 0, kInternalError = 3, kInProgress = 7;
constexpr int kRoundsOfMaking = 2;

std::atomic<int> leap_seconds = 0;
std::atomic<bool> peer_is_made = false;
thread_local ncclComm* used = nullptr;
thread_local char* sent = nullptr;

bool blocks() { return std::getenv("NCCL_COMM_BLOCKING") != nullptr; }
bool stalls(const ncclComm& of, std::string_view place) { return of.rank == 0 && place == std::getenv("MOCK_STALLS"); }

int wait_for_abort(ncclComm& of) {
  of.pending = !blocks();
  if (of.pending) return kInProgress;
  while (!of.aborted) ::usleep(1000);
  return kInternalError;
}

void leap() {
  while (!peer_is_made) ::usleep(1000);
  ::usleep(100'000);
  leap_seconds = 61;
}

int wait_to_connect(ncclComm& of) {
  of.connecting = true;
  if (blocks()) leap();
  const int result = wait_for_abort(of);
  of.connecting = false;
  return result;
}

}  // namespace

extern "C" {

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
  time->tv_sec += leap_seconds;
  return result;
}

int ncclGetVersion(int* version) {
  *version = 22809;
  return kDone;
}

struct Invitation {
  char bytes[128];
};

int ncclCommInitRankConfig(ncclComm** made, int /*size*/, Invitation /*invitation*/, int rank, void* /*config*/) {
  *made = new ncclComm{.rank = rank};
  if (stalls(**made, "init")) return wait_to_connect(**made);
  return blocks() ? kDone : kInProgress;
}

int ncclCommGetAsyncError(ncclComm* of, int* state) {
  if (of->pending && !stalls(*of, "call")) leap();
  *state = of->pending ? kInProgress : kDone;
  return kDone;
}

int ncclSend(char* data, std::size_t /*count*/, int /*type*/, int /*peer*/, ncclComm* of) {
  used = of;
  sent = data;
  return kDone;
}

int ncclGroupEnd() {
  using shapejit::abi::RelayBoard;
  if (used->rank == 1) peer_is_made = true;
  if (++used->rounds == 1 && stalls(*used, "connect")) return wait_to_connect(*used);
  if (used->rounds <= kRoundsOfMaking || !stalls(*used, "call")) return kDone;
  // The driver runs no kernel, so this opens the exchange in the relay's place.
  ++std::atomic_ref(reinterpret_cast<RelayBoard*>(sent - offsetof(RelayBoard, headers))->opened);
  return wait_for_abort(*used);
}

int ncclCommAbort(ncclComm* of) {
  if (of->connecting) std::abort();  // the real one would free what the other thread is using
  if (of->rank == 0) std::fputs("rank 0 aborts\n", stderr);
  of->aborted = true;
  return kDone;
}

int ncclCommDestroy(ncclComm* of) {
  while (stalls(*of, "destroy")) ::pause();
  return kDone;
}

const char* ncclGetErrorString(int /*result*/) { return "the mock gives up"; }
const char* ncclGetLastError(ncclComm* /*of*/) { return ""; }
}
