// Processes of the tool that find each other through a folder, in order to make a group.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "commands.hpp"

namespace shapejit::cli {

class Gathering {
 public:
  // With --meet, this is one of the ranks that a launcher has started. Without, it forks the others, so it must come
  // before any use of CUDA.
  explicit Gathering(const Request& request);
  Gathering(const Gathering&) = delete;
  Gathering& operator=(const Gathering&) = delete;
  ~Gathering();

  [[nodiscard]] int rank() const { return rank_; }

  // Ranks of one host take its GPUs in turn.
  Group join(Engine& engine);

 private:
  [[nodiscard]] std::filesystem::path file_of(int round, int rank) const;
  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all, Seconds timeout);

  std::filesystem::path folder_;
  int rank_ = 0, local_rank_ = 0, size_ = 1, rounds_ = 0;
  bool owns_folder_ = false;
  std::vector<pid_t> children_;
};

}  // namespace shapejit::cli
