// Processes of the tool that find each other through a folder, in order to make a group.
#pragma once

#include <filesystem>

#include "commands.hpp"
#include "report.hpp"

namespace shapejit::cli {

// One process's place among them.
struct Seat {
  std::filesystem::path folder;
  int rank = 0, local_rank = 0, size = 1;

  // Replaces a file of the folder at once, so that nobody reads a part of it.
  void post(const std::string& name, const std::string& contents) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;

  // This rank's file of some kind.
  [[nodiscard]] std::string own(const std::string& kind) const { return kind + "-rank-" + std::to_string(rank); }
};

// That of a process which torchrun, mpirun or srun has started.
Seat seat_from_launcher(const std::filesystem::path& folder);

// "rank 1", "ranks 1, 2".
std::string ranks_named(const std::vector<int>& ranks);

class Gathering {
 public:
  Gathering(Seat seat, Seconds timeout) : seat_(std::move(seat)), timeout_(timeout) {}

  [[nodiscard]] const Seat& seat() const { return seat_; }

  // Ranks of one host take its GPUs in turn.
  [[nodiscard]] Device device(const Engine& engine) const;

  // Collective: returns every rank's value. By default it allows for a rank that has to wait out a timeout first.
  // Ranks cannot go on together once one has not come, so what this and `join` then throw is no Error.
  std::vector<Json> share(const Json& mine, std::optional<Seconds> patience = {});

  Group join(Engine& engine, const GroupOptions& options);

 private:
  std::vector<std::string> exchange(const std::string& mine, std::optional<Seconds> patience);

  Seat seat_;
  Seconds timeout_;
  int rounds_ = 0;
};

}  // namespace shapejit::cli
