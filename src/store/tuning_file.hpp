// The format of tuning records, in a cache or a bundle. docs/deploying.md describes it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace shapejit::detail {

inline constexpr const char* kTuningFile = "tuning.jsonl";

struct TuningRecord {
  std::string gpu;
  std::string op;  // empty for a user's problem, whose name is the shape's one value
  std::map<std::string, std::string> shape;
  int ranks = 1;
  std::string winner;
  std::map<std::string, double> microseconds{};
  std::int64_t time = 0;  // in milliseconds since 1970
};

std::string format_record(const TuningRecord& record);

// Oldest first. Lines that cannot be read are skipped, with one warning.
std::vector<TuningRecord> read_records(const std::filesystem::path& folder);

// The same for a file that has been read, or could not be, which is worth a warning too.
std::vector<TuningRecord> records_in(const std::filesystem::path& file, const FileReading& reading);

}  // namespace shapejit::detail
