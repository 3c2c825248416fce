// The tool's commands. Each prints its report and returns the exit status.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shapejit/shapejit.hpp"

namespace shapejit::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;

// The command line. Each command reads the parts that it declares in main.cpp.
struct Request {
  std::string op;
  std::vector<std::string> keys{};               // KEY=VALUE
  std::vector<std::string> inputs{}, outputs{};  // NAME=FILE
  int ranks = 1;
  std::uint64_t seed = 0;
  bool ranks_given = false, seed_given = false;
  std::string device{}, cache_dir{}, plan{}, from{};
  std::vector<std::string> archs{}, lists{};
  std::string folder{}, max_size{};
  std::optional<double> unused_days{};
  int jobs = 0;
  bool source = false, build = false, json = false, with_tuning = false, quick = false;
  std::optional<AnyOperator> listed{};  // the operator of one of a list's shapes
};

int run(const Request& request);
int explain(const Request& request);
int bench(const Request& request);
int tune(const Request& request);
int precompile(const Request& request);
int cache_list(const Request& request);
int cache_verify(const Request& request);
int cache_prune(const Request& request);
int cache_clear(const Request& request);
int doctor(const Request& request);

}  // namespace shapejit::cli
