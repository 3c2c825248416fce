#include "gathering.hpp"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

namespace shapejit::cli {
namespace {

// As torchrun, Open MPI, MPICH and Slurm name them.
constexpr std::array kRankVariables{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
constexpr std::array kSizeVariables{"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"};
constexpr std::array kLocalVariables{"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"};

std::optional<int> from_launcher(std::span<const char* const> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value == nullptr) continue;
    int number = -1;
    const char* end = value + std::strlen(value);
    if (std::from_chars(value, end, number).ptr != end || number < 0)
      throw Error(ErrorKind::argument, std::string(name) + " is '" + value + "', but must be a number from 0 up");
    return number;
  }
  return std::nullopt;
}

std::string name_of_round(int round) { return "round-" + std::to_string(round); }

}  // namespace

void Seat::post(const std::string& name, const std::string& contents) const {
  const std::filesystem::path draft = folder / own(name + "-draft");
  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  std::error_code error;
  if (file) std::filesystem::rename(draft, folder / name, error);
  if (!file || error) throw Error(ErrorKind::unavailable, "could not write to " + folder.string());
}

std::optional<std::string> Seat::read(const std::string& name) const {
  const std::ifstream file(folder / name, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

Seat seat_from_launcher(const std::filesystem::path& folder) {
  const auto rank = from_launcher(kRankVariables);
  const auto size = from_launcher(kSizeVariables);
  if (!rank || !size)
    throw Error(ErrorKind::argument,
                "--meet needs a launcher, such as torchrun, mpirun or srun, or RANK and WORLD_SIZE");
  if (*rank >= *size)
    throw Error(ErrorKind::argument, "the launcher calls this rank " + std::to_string(*rank) + ", but counts only " +
                                         counted(*size, "rank"));
  Seat seat{.folder = folder, .rank = *rank, .local_rank = from_launcher(kLocalVariables).value_or(0), .size = *size};
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  if (seat.read(seat.own("seated")))
    throw Error(ErrorKind::argument, "ranks have met in " + folder.string() + " before; give --meet a new folder");
  seat.post(seat.own("seated"), "");
  return seat;
}

std::string ranks_named(const std::vector<int>& ranks) {
  std::string names;
  for (const int rank : ranks) names += (names.empty() ? "" : ", ") + std::to_string(rank);
  return (ranks.size() == 1 ? "rank " : "ranks ") + names;
}

Device Gathering::device(const Engine& engine) const {
  if (engine.options().device == Backend::emulator) return Device::host();
  constexpr int kMostGpus = 64;
  for (int gpus = std::min(seat_.local_rank + 1, kMostGpus); gpus > 1; --gpus) {
    try {
      return Device::cuda(seat_.local_rank % (engine.device_info(Device::cuda(gpus - 1)).device.index + 1));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::device) throw;  // that GPU is there, and must not be passed over
    }
  }
  return Device::cuda(0);
}

std::vector<std::string> Gathering::exchange(const std::string& mine, std::optional<Seconds> patience) {
  const Seconds limit = patience.value_or(rounds_ == 0 ? timeout_ : 2 * timeout_);
  const std::string round = name_of_round(rounds_++);
  seat_.post(seat_.own(round), mine);
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::string> all;
  std::vector<int> absent;
  for (Seat other = seat_; std::ssize(all) < seat_.size;) {
    other.rank = static_cast<int>(all.size());
    const auto theirs = other.read(other.own(round));
    if (!theirs && std::chrono::steady_clock::now() - start <= limit) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      continue;
    }
    if (!theirs) absent.push_back(other.rank);
    all.push_back(theirs.value_or(""));
  }
  if (absent.empty()) return all;
  throw std::runtime_error(
      ranks_named(absent) + " did not come to " + seat_.folder.string() + " within " + figure(limit.count()) + " s; " +
      (rounds_ == 1 ? "every rank must see that folder" : "a rank that is not stuck needs a longer SHAPEJIT_TIMEOUT"));
}

std::vector<Json> Gathering::share(const Json& mine, std::optional<Seconds> patience) {
  std::vector<Json> all;
  for (const std::string& theirs : exchange(text_of(mine), patience)) all.push_back(Json::parse(theirs));
  return all;
}

Group Gathering::join(Engine& engine, const GroupOptions& options) {
  const auto all_gather = [this](std::span<const std::byte> mine, std::span<std::byte> all) {
    for (const std::string& theirs : exchange({reinterpret_cast<const char*>(mine.data()), mine.size()}, {})) {
      theirs.copy(reinterpret_cast<char*>(all.data()), mine.size());
      all = all.subspan(mine.size());
    }
  };
  return {engine, seat_.rank, seat_.size, all_gather, options};
}

}  // namespace shapejit::cli
