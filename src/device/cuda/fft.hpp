// Real Fourier transforms, through cuFFT.
#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "device/context.hpp"
#include "device/cuda/driver.hpp"

namespace shapejit::detail::cuda {

// Its plans live as long as it does, since captured graphs refer to their tables.
class Fft {
 public:
  explicit Fft(const ContextRef& context) : context_(context) {}

  void plan(const Transforms& most);

  // Takes workspace from `pool` only if cuFFT wants more than `transforms` brings.
  void run(const Transforms& transforms, Context& pool, Stream stream);

 private:
  using Key = std::tuple<std::int64_t, std::int64_t, bool>;  // size, rows, inverse

  struct Planned {
    std::shared_ptr<int> handle;
    std::size_t workspace_bytes;
  };

  [[nodiscard]] Planned make(const Key& key) const;

  ContextRef context_;
  std::mutex mutex_;  // also for the stream and the workspace, which a plan holds as state
  std::map<Key, Planned> plans_;
};

// The version and the path. Throws if the library is missing.
std::string describe_fft();

}  // namespace shapejit::detail::cuda
