#include "store/tuning_file.hpp"

#include <algorithm>

#include "core/json.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace shapejit::detail {
namespace {

constexpr int kTuningFormat = 1;

std::optional<TuningRecord> parse_record(const std::string& line) {
  try {
    const Json fields = parse_json(line);
    if (fields.at("format") != kTuningFormat) return std::nullopt;
    return TuningRecord{.gpu = fields.at("gpu"),
                        .op = fields.at("op"),
                        .shape = fields.at("shape"),
                        .ranks = fields.at("ranks"),
                        .winner = fields.at("winner"),
                        .microseconds = fields.at("microseconds"),
                        .time = fields.at("time")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

std::string format_record(const TuningRecord& record) {
  return one_line({{"format", kTuningFormat},
                   {"gpu", record.gpu},
                   {"op", record.op},
                   {"shape", record.shape},
                   {"ranks", record.ranks},
                   {"winner", record.winner},
                   {"microseconds", record.microseconds},
                   {"time", record.time}});
}

std::vector<TuningRecord> read_records(const std::filesystem::path& folder) {
  return records_in(folder / kTuningFile, try_reading(folder / kTuningFile));
}

std::vector<TuningRecord> records_in(const std::filesystem::path& file, const FileReading& reading) {
  if (const std::string cause = reading.contents ? "" : why_unreadable(file, reading.error); !cause.empty())
    log_warning(text("tuning records are not used: {}", cause));
  std::vector<TuningRecord> records;
  int skipped = 0;
  for (const std::string& line : split(reading.contents.value_or(""), '\n')) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    if (auto record = parse_record(line)) {
      records.push_back(std::move(*record));
    } else {
      ++skipped;
    }
  }
  if (skipped > 0) {
    log_warning(text("{} line(s) of {} are damaged or from a later release, and are not used", skipped, file.string()));
  }
  std::ranges::stable_sort(records, {}, &TuningRecord::time);
  return records;
}

}  // namespace shapejit::detail
