#include "supervisor.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace shapejit::cli {
namespace {

constexpr const char* kFailureFile = "failure";
constexpr const char* kReportFile = "report";
constexpr const char* kProgressFile = "doing";

std::string while_doing(const Seat& seat) {
  return " while " + seat.read(seat.own(kProgressFile)).value_or("starting");
}

// The first is the cause. Every host's supervisor looks for it.
void post_failure(const Seat& seat, const std::string& failure) {
  if (!seat.read(kFailureFile)) seat.post(kFailureFile, failure);
}

class Supervisor {
 public:
  explicit Supervisor(const Request& request) : owns_folder_(request.folder.empty()) {
    if (!owns_folder_) {
      seats_.push_back(seat_from_launcher(request.folder));
      return;
    }
    std::string name = std::filesystem::temp_directory_path() / "shapejit-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw Error(ErrorKind::unavailable, "could not create " + name);
    for (int rank = 0; rank < request.ranks; ++rank)
      seats_.push_back({.folder = name, .rank = rank, .local_rank = rank, .size = request.ranks});
  }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  ~Supervisor() {
    std::error_code ignored;
    if (owns_folder_) std::filesystem::remove_all(first().folder, ignored);
  }

  Outcome run(Seconds timeout, const std::function<void(const Seat&)>& body) {
    std::ignore = std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, a child leaves no status
    for (const Seat& seat : seats_) start(seat, body);
    // Longer than any wait that a rank ends by itself, NCCL's to connect included.
    watch(std::max(2 * timeout, Seconds(60)) + Seconds(10));
    const auto failure = first().read(kFailureFile);
    if (!end_the_rest()) {
      throw Error(ErrorKind::device, failure.value_or("the ranks failed") + "; " + ranks_named(running_ranks()) +
                                         " cannot be killed, so the driver may need a reset");
    }
    const auto report = first().read(kReportFile);
    return {.reports = first().rank == 0, .report = report ? Json::parse(*report) : Json(), .failure = failure};
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kPoll{10};

  [[nodiscard]] const Seat& first() const { return seats_.front(); }

  [[nodiscard]] std::vector<int> running_ranks() const {
    std::vector<int> ranks;
    ranks.reserve(running_.size());
    for (const auto& entry : running_) ranks.push_back(entry.second.rank);
    std::ranges::sort(ranks);
    return ranks;
  }

  void start(const Seat& seat, const std::function<void(const Seat&)>& body) {
    const pid_t child = ::fork();
    if (child < 0) post_failure(seat, ranks_named({seat.rank}) + " could not be started: " + std::strerror(errno));
    if (child > 0) running_.emplace(child, seat);
    if (child == 0) live(seat, body);
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): a rank that cannot say why it ends must not return either
  [[noreturn]] static void live(const Seat& seat, const std::function<void(const Seat&)>& body) noexcept {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);  // NCCL_DEBUG prints there, which would spoil the report
    try {
      body(seat);
    } catch (const std::exception& error) {
      post_failure(seat, ranks_named({seat.rank}) + " gave up" + while_doing(seat) + ": " + error.what());
    }
    std::exit(0);
  }

  void reap() {
    std::erase_if(running_, [](const auto& entry) {
      const auto& [child, seat] = entry;
      int status = 0;
      if (::waitpid(child, &status, WNOHANG) == 0) return false;
      const std::string how = WIFSIGNALED(status) ? std::string(::strsignal(WTERMSIG(status)))
                                                  : "exit status " + std::to_string(WEXITSTATUS(status));
      if (status != 0) post_failure(seat, ranks_named({seat.rank}) + " died (" + how + ")" + while_doing(seat));
      return true;
    });
  }

  // Whatever a rank posts changes the folder's time.
  void watch(Seconds longest_silence) {
    std::filesystem::file_time_type changed;
    for (auto since = Clock::now(); !running_.empty() && !first().read(kFailureFile); reap()) {
      std::this_thread::sleep_for(kPoll);
      const auto latest = std::filesystem::last_write_time(first().folder);
      if (std::exchange(changed, latest) != latest) since = Clock::now();
      if (Clock::now() - since < longest_silence) continue;
      post_failure(first(), ranks_named(running_ranks()) + " made no progress for " + figure(longest_silence.count()) +
                                " s" + while_doing(running_.begin()->second));
    }
  }

  bool end_the_rest() {
    for (const auto& entry : running_) ::kill(entry.first, SIGKILL);
    for (const auto start = Clock::now(); !running_.empty() && Clock::now() - start < Seconds(20); reap())
      std::this_thread::sleep_for(kPoll);
    return running_.empty();
  }

  bool owns_folder_;
  std::vector<Seat> seats_;
  std::map<pid_t, Seat> running_;
};

}  // namespace

Outcome supervise(const Request& request, Seconds timeout, const std::function<void(const Seat&)>& body) {
  return Supervisor(request).run(timeout, body);
}

void post_progress(const Seat& seat, const std::string& doing) { seat.post(seat.own(kProgressFile), doing); }

void post_report(const Seat& seat, const Json& report) {
  if (seat.rank == 0) seat.post(kReportFile, text_of(report));
}

}  // namespace shapejit::cli
