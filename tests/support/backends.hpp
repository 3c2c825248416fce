// Fixtures that run a test in the emulator, on the GPU, or on both. Without a GPU its tests are skipped.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>

#include "shapejit/shapejit.hpp"

namespace shapejit::testing {

bool has_gpu();

// A folder for this run alone, shared with the processes that it starts.
inline constexpr const char* kFolderVariable = "SHAPEJIT_TEST_FOLDER";
const std::filesystem::path& run_folder();

// A new, empty folder in it.
std::filesystem::path fresh_folder();

// With a cache that the run's tests share.
Options options_for(Backend backend);

class EngineTest : public ::testing::Test {
 protected:
  explicit EngineTest(Backend which) : backend(which), engine(options_for(which)) {}
  void SetUp() override;

  [[nodiscard]] bool on_gpu() const { return backend == Backend::cuda; }

  // Another engine on the same backend, which prefers the candidate `plan`.
  [[nodiscard]] Engine engine_with_plan(const std::string& plan) const;

  // Another one with an empty cache of its own.
  [[nodiscard]] Engine cold_engine() const;

  Backend backend;
  Engine engine;
};

struct OnEmulator : EngineTest {
  OnEmulator() : EngineTest(Backend::emulator) {}
};

struct OnGpu : EngineTest {
  OnGpu() : EngineTest(Backend::cuda) {}
};

struct OnBoth : ::testing::WithParamInterface<Backend>, EngineTest {
  OnBoth() : EngineTest(GetParam()) {}
};

// Names the two runs of a TEST_P ".../emulator" and ".../gpu".
#define SHAPEJIT_ON_BOTH(suite)                                                          \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(Backend::emulator, Backend::cuda), \
                           [](const auto& run) { return run.param == Backend::cuda ? "gpu" : "emulator"; })

// The message of the Error of this kind that `work` must throw.
std::string error_of(ErrorKind kind, const std::function<void()>& work);

// What `work` logs.
std::string stderr_of(const std::function<void()>& work);

bool nvrtc_is_open();

// Sets or, given null, unsets a variable for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

using ::testing::AllOf;
using ::testing::HasSubstr;

}  // namespace shapejit::testing
