// A file of lines that many processes append to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <unordered_set>

#include "core/leaf_mutex.hpp"

namespace shapejit::detail {

class LineFile {
 public:
  explicit LineFile(std::filesystem::path path) : path_(std::move(path)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Appends those of `lines` that the file lacks, all whole or none. Throws std::runtime_error.
  void add(std::span<const std::string> lines);

 private:
  void note_lines(std::string_view contents);

  std::filesystem::path path_;
  LeafMutex mutex_;
  std::unordered_set<std::uint64_t> known_;  // hashes of the lines in the first `read_` bytes of `inode_`
  std::int64_t read_ = 0;
  std::uint64_t inode_ = 0;
};

}  // namespace shapejit::detail
