#include "gathering.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include "report.hpp"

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

Device device_for(const Engine& engine, int local_rank) {
  if (engine.options().device == Backend::emulator) return Device::host();
  constexpr int kMostGpus = 64;
  for (int gpus = std::min(local_rank + 1, kMostGpus); gpus > 1; --gpus) {
    try {
      return Device::cuda(local_rank % (engine.device_info(Device::cuda(gpus - 1)).device.index + 1));
    } catch (const Error&) {
      continue;
    }
  }
  return Device::cuda(0);
}

}  // namespace

Gathering::Gathering(const Request& request) : folder_(request.folder), size_(request.ranks) {
  if (!folder_.empty()) {
    const auto rank = from_launcher(kRankVariables);
    const auto size = from_launcher(kSizeVariables);
    if (!rank || !size)
      throw Error(ErrorKind::argument,
                  "--meet needs a launcher, such as torchrun, mpirun or srun, or RANK and WORLD_SIZE");
    rank_ = *rank;
    size_ = *size;
    local_rank_ = from_launcher(kLocalVariables).value_or(0);
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    if (std::filesystem::exists(file_of(0, rank_), ignored))
      throw Error(ErrorKind::argument, "ranks have met in " + folder_.string() + " before; give --meet a new folder");
    return;
  }
  std::string name = std::filesystem::temp_directory_path() / "shapejit-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw Error(ErrorKind::unavailable, "could not create " + name);
  folder_ = name;
  // One that does not start is reported as a rank that never came.
  for (int rank = 1; rank < size_ && rank_ == 0; ++rank) {
    const pid_t child = ::fork();
    if (child == 0) local_rank_ = rank_ = rank;
    if (child > 0) children_.push_back(child);
  }
  owns_folder_ = rank_ == 0;
  if (rank_ != 0) children_.clear();
}

Gathering::~Gathering() {
  for (const pid_t child : children_) ::waitpid(child, nullptr, 0);
  std::error_code ignored;
  if (owns_folder_) std::filesystem::remove_all(folder_, ignored);
}

std::filesystem::path Gathering::file_of(int round, int rank) const {
  return folder_ / ("round-" + std::to_string(round) + "-rank-" + std::to_string(rank));
}

void Gathering::all_gather(std::span<const std::byte> mine, std::span<std::byte> all, Seconds timeout) {
  const int round = rounds_++;
  const auto bytes = std::ssize(mine);
  if (!std::ofstream(file_of(round, rank_), std::ios::binary).write(reinterpret_cast<const char*>(mine.data()), bytes))
    throw Error(ErrorKind::unavailable, "could not write to " + folder_.string());
  const auto start = std::chrono::steady_clock::now();
  for (int rank = 0; rank < size_; ++rank) {
    while (!std::ifstream(file_of(round, rank), std::ios::binary)
                .read(reinterpret_cast<char*>(all.data()) + rank * bytes, bytes)) {
      if (std::chrono::steady_clock::now() - start > timeout) {
        throw Error(ErrorKind::peer, "rank " + std::to_string(rank) + " did not come to " + folder_.string() +
                                         " within " + figure(timeout.count()) + " s; every rank must see that folder");
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

Group Gathering::join(Engine& engine) {
  const Seconds timeout = engine.options().timeout.value_or(Seconds::zero());
  return {engine,
          rank_,
          size_,
          [&](std::span<const std::byte> mine, std::span<std::byte> all) { all_gather(mine, all, timeout); },
          {.device = device_for(engine, local_rank_)}};
}

}  // namespace shapejit::cli
