// `doctor` times an all-gather, and checks every byte of it.
#include <algorithm>
#include <cstring>
#include <random>

#include "examiner.hpp"
#include "timing.hpp"

namespace shapejit::cli {
namespace {

// A rank's message repeats a stretch of noise, whose length is a prime, so that no misplaced piece passes.
class Pattern {
 public:
  explicit Pattern(unsigned seed) : stretch_(kPeriod) {
    std::mt19937 random(seed);
    for (std::byte& each : stretch_) each = static_cast<std::byte>(random());
  }

  void fill(std::span<std::byte> message) const {
    for (std::size_t at = 0; at < message.size(); at += kPeriod)
      std::memcpy(&message[at], stretch_.data(), std::min(kPeriod, message.size() - at));
  }

 private:
  static constexpr std::size_t kPeriod = 4093;

  std::vector<std::byte> stretch_;
};

class GatherTrial {
 public:
  GatherTrial(Examiner& examiner, Group& group, bool by_nccl_alone, std::size_t bytes)
      : examiner_(examiner),
        group_(group),
        by_nccl_alone_(by_nccl_alone),
        mine_(examiner.engine, bytes, examiner.device),
        all_(examiner.engine, bytes * static_cast<std::size_t>(group.size()), examiner.device) {}

  // The first call loads and connects. The next says how many can be afforded.
  Json warm_up() {
    const bool ok = gathers_right([&] { queue(1); });
    const Seconds each = examiner_.stream.time([&] { queue(1); });
    finish();
    return {{"ok", ok}, {"seconds", each.count()}};
  }

  Json measure(const Effort& effort) {
    const Graph graph = examiner_.stream.capture([&] { queue(effort.calls); });
    double microseconds = 0;
    const bool ok = gathers_right([&] { microseconds = median_microseconds(examiner_.stream, effort, graph); });
    return {{"ok", ok}, {"seconds", microseconds / 1e6}};
  }

 private:
  void finish() const { examiner_.engine.check(examiner_.stream, examiner_.device); }

  void queue(int calls) const {
    if (by_nccl_alone_) return all_gather_by_nccl(group_, mine_, all_, calls, examiner_.stream);
    const auto row_of = [](const Buffer& buffer) {
      return buffer.tensor(DType::f32, {1, static_cast<std::int64_t>(buffer.bytes() / sizeof(float))});
    };
    for (int call = 0; call < calls; ++call)
      all_gather(examiner_.engine, {.x = row_of(mine_), .out = row_of(all_), .group = &group_}, examiner_.stream);
  }

  // With messages that differ from the last time's.
  bool gathers_right(const std::function<void()>& run) {
    const unsigned first_seed = std::exchange(seeds_, seeds_ + static_cast<unsigned>(group_.size()));
    const std::span message(on_host_.get(), mine_.bytes()), gathered(on_host_.get() + mine_.bytes(), all_.bytes());
    Pattern(first_seed + static_cast<unsigned>(group_.rank())).fill(message);
    mine_.upload(message, examiner_.stream);
    run();
    finish();
    all_.download(gathered, examiner_.stream);
    for (unsigned rank = 0; first_seed + rank < seeds_; ++rank) {
      Pattern(first_seed + rank).fill(message);
      if (std::memcmp(&gathered[rank * message.size()], message.data(), message.size()) != 0) return false;
    }
    return true;
  }

  Examiner& examiner_;
  Group& group_;
  bool by_nccl_alone_;
  Buffer mine_, all_;
  std::unique_ptr<std::byte[]> on_host_{new std::byte[mine_.bytes() + all_.bytes()]};  // too large to clear for nothing
  unsigned seeds_ = 0;
};

// The slowest rank's time for one call.
std::optional<double> seconds_to_gather(Examiner& examiner, Group& group, bool by_nccl_alone, std::size_t bytes) {
  constexpr double kSecondsOfRound = 0.05, kMostCalls = 100;
  const std::string what =
      (by_nccl_alone ? "NCCL's own all-gather" : std::string("an all-gather over ") + to_string(group.transport())) +
      " of " + counted(bytes, "byte");
  const auto slowest = [&](const std::function<Json()>& work) -> std::optional<double> {
    const auto results = examiner.step("timing " + what, work);
    if (!results || !examiner.all_right(what, *results)) return std::nullopt;
    double most = 0;
    for (const Json& each : *results) most = std::max(most, each["seconds"].get<double>());
    return most;
  };
  std::optional<GatherTrial> trial;
  const auto roughly = slowest([&] { return trial.emplace(examiner, group, by_nccl_alone, bytes).warm_up(); });
  if (!roughly) return std::nullopt;
  const Effort effort = examiner.device == Device::host()
                            ? Effort{.calls = 2, .rounds = 1}
                            : Effort{.calls = static_cast<int>(std::clamp(kSecondsOfRound / *roughly, 1.0, kMostCalls)),
                                     .rounds = *roughly > kSecondsOfRound ? 1 : 5};
  return slowest([&] { return trial->measure(effort); });
}

}  // namespace

MessageSizes message_sizes(const Examiner& examiner) {
  constexpr std::size_t kKiB = 1024, kMiB = kKiB * kKiB;
  if (examiner.device == Device::host()) return {.small = kKiB, .large = 64 * kKiB};
  return {.small = kKiB, .large = std::min<std::size_t>(32, 256 / static_cast<std::size_t>(examiner.size())) * kMiB};
}

Json time_all_gather(Examiner& examiner, Group& group, bool by_nccl_alone) {
  const MessageSizes sizes = message_sizes(examiner);
  const auto small = seconds_to_gather(examiner, group, by_nccl_alone, sizes.small);
  const auto large = small ? seconds_to_gather(examiner, group, by_nccl_alone, sizes.large) : std::nullopt;
  if (!large) return {};
  return {{"microseconds", *small * 1e6},
          {"gigabytes_per_second", static_cast<double>(sizes.large) * (group.size() - 1) / *large / 1e9}};
}

}  // namespace shapejit::cli
