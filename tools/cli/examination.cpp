// The course of `doctor` across ranks: which groups it makes, and what it does with each.
#include <unistd.h>

#include <algorithm>

#include "examiner.hpp"
#include "supervisor.hpp"

namespace shapejit::cli {
namespace {

Json introduction_of(const Examiner& examiner) {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  const DeviceInfo info = examiner.engine.device_info(examiner.device);
  return {{"rank", examiner.rank()}, {"host", host.data()}, {"device", to_string(info.device)},
          {"name", info.name},       {"arch", info.arch},   {"uuid", info.uuid}};
}

class Examination {
 public:
  Examination(const Options& options, const Seat& seat) : examiner_(options, seat), report_(examiner_.report) {}

  void run(bool quick) {
    report_["ranks"] = examiner_.gathering.share(introduction_of(examiner_));
    post();
    const bool has_group = make_first_group(quick);
    post();
    if (!has_group || quick || examiner_.size() == 1) return;

    if (!groups_.contains(Transport::nccl)) make_nccl_group();
    compile_operators(examiner_);
    const MessageSizes sizes = message_sizes(examiner_);
    report_["all_gather"] = {{"small_bytes", sizes.small}, {"large_bytes", sizes.large}, {"caveat", caveat()}};
    for (const Transport transport : {Transport::ipc, Transport::nccl}) examine(transport);
    post();
  }

 private:
  // A group that has passed a barrier, or else why there is none. It is the same on all ranks.
  struct Attempt {
    std::optional<Transport> transport{};
    std::string reason;
    bool is_fault = false;
  };

  void post() const { post_report(examiner_.gathering.seat(), report_); }

  Attempt make_group(std::optional<Transport> wish) {
    try {
      Group group = examiner_.join(wish);
      const Transport transport = group.transport();
      const auto passed = examiner_.step(std::string("passing a barrier over ") + to_string(transport), [&] {
        group.barrier(examiner_.stream);
        examiner_.engine.check(examiner_.stream, examiner_.device);
        return Json();
      });
      if (!passed) return {.reason = report_["faults"].back()};
      groups_.try_emplace(transport, group);
      return {.transport = transport, .reason = group.transport_reason()};
    } catch (const Error& error) {
      return {.reason = error.what(), .is_fault = error.kind() != ErrorKind::unavailable};
    }
  }

  // The one that a program would get. If a variable has chosen that, a second shows what `auto` would do.
  bool make_first_group(bool quick) {
    const auto are_open = examiner_.gathering.share(examiner_.engine.options().transport == Transport::automatic);
    const bool is_chosen = std::ranges::count(are_open, Json(false)) > 0;
    const Attempt first = make_group({});
    report_["transport"] = {
        {"usable", first.transport.has_value()},
        {"detail", first.transport ? std::string(to_string(*first.transport)) + " for " +
                                         counted(examiner_.size(), "rank") + ", because " + first.reason
                                   : first.reason}};
    if (is_chosen && quick) return first.transport.has_value();
    const Attempt automatic = is_chosen ? make_group(Transport::automatic) : first;
    report_["auto"] = {{"transport", automatic.transport ? to_string(*automatic.transport) : "none"},
                       {"reason", automatic.reason},
                       {"overridden", is_chosen}};
    obstacles_[Transport::ipc] = automatic.reason;
    // A program goes on over NCCL, but NCCL may well use the same link.
    if (automatic.transport != Transport::ipc && automatic.reason.find(" is lost") != std::string::npos)
      examiner_.add_fault("a link loses writes, and NCCL_P2P_DISABLE=1 avoids it: " + automatic.reason);
    return first.transport.has_value();
  }

  void make_nccl_group() {
    if (const auto sharers = ranks_that_share_a_gpu(); !sharers.empty()) {
      obstacles_[Transport::nccl] = "NCCL refuses ranks that share a GPU, as " + ranks_named(sharers) + " do";
      return;
    }
    const Attempt attempt = make_group(Transport::nccl);
    obstacles_[Transport::nccl] = attempt.reason;
    if (attempt.is_fault) examiner_.add_fault(attempt.reason);
  }

  void examine(Transport transport) {
    const char* const name = to_string(transport);
    const auto found = groups_.find(transport);
    if (found == groups_.end()) {
      report_["transports"][name] = {{"usable", false}, {"detail", obstacles_[transport]}};
      return;
    }
    Group& group = found->second;
    const std::size_t faults_before = report_["faults"].size();
    const Json verdicts = check_operators(examiner_, group);
    const auto is_sound = [&] { return report_["faults"].size() == faults_before; };
    report_["transports"][name] = {
        {"usable", is_sound()}, {"detail", group.transport_reason()}, {"operators", verdicts}};
    for (const bool by_nccl_alone : {false, true}) {
      if (!is_sound() || (by_nccl_alone && transport != Transport::nccl)) break;
      if (const Json speed = time_all_gather(examiner_, group, by_nccl_alone); !speed.is_null())
        report_["all_gather"][by_nccl_alone ? "nccl_alone" : name] = speed;
    }
    report_["transports"][name]["usable"] = is_sound();
  }

  [[nodiscard]] std::vector<int> ranks_that_share_a_gpu() const {
    const Json& ranks = report_["ranks"];
    std::vector<int> sharers;
    for (const Json& each : ranks) {
      const auto has_its_gpu = [&](const Json& other) { return other["uuid"] == each["uuid"]; };
      if (examiner_.device != Device::host() && std::count_if(ranks.begin(), ranks.end(), has_its_gpu) > 1)
        sharers.push_back(each["rank"]);
    }
    return sharers;
  }

  // Why the times are not those of links, if they are not.
  [[nodiscard]] std::string caveat() const {
    if (examiner_.device == Device::host())
      return "these are the emulator's times, which say nothing about GPUs or NCCL";
    const std::vector<int> sharers = ranks_that_share_a_gpu();
    if (sharers.empty()) return "";
    return ranks_named(sharers) +
           " take turns on a shared GPU, so these are the driver's time slices, not a link's speed";
  }

  Examiner examiner_;
  Json& report_;
  std::map<Transport, Group> groups_;
  std::map<Transport, std::string> obstacles_;  // for a transport that has no group
};

}  // namespace

void examine_ranks(const Options& options, const Seat& seat, bool quick) {
  post_progress(seat, "opening its device");
  Examination(options, seat).run(quick);
}

}  // namespace shapejit::cli
