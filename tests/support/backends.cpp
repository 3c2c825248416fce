#include "support/backends.hpp"

#include <atomic>
#include <cstdlib>
#include <fstream>

#include "core/text.hpp"
#include "device/cuda/driver.hpp"

namespace shapejit::testing {
namespace {

void set_variable(const char* name, const char* value) {
  if (value == nullptr) {
    ::unsetenv(name);
  } else {
    ::setenv(name, value, 1);
  }
}

}  // namespace

bool has_gpu() {
  try {
    return detail::cuda::driver().devices > 0;
  } catch (const Error&) {
    return false;
  }
}

const std::filesystem::path& run_folder() {
  static const std::filesystem::path folder = *detail::environment(kFolderVariable);
  return folder;
}

std::filesystem::path fresh_folder() {
  std::string name = run_folder() / "folder-XXXXXX";
  return ::mkdtemp(name.data());
}

Options options_for(Backend backend) {
  return {.cache_dir = run_folder() / "cache", .device = backend, .timeout = Seconds(60)};
}

void EngineTest::SetUp() {
  if (on_gpu() && !has_gpu()) GTEST_SKIP() << "needs a GPU";
}

Engine EngineTest::engine_with_plan(const std::string& plan) const {
  Options options = options_for(backend);
  options.plan = plan;
  return Engine(options);
}

Engine EngineTest::cold_engine() const { return Engine({.cache_dir = fresh_folder(), .device = backend}); }

std::string error_of(ErrorKind kind, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return {};
}

std::string stderr_of(const std::function<void()>& work) {
  ::testing::internal::CaptureStderr();
  EXPECT_NO_THROW(work());
  return ::testing::internal::GetCapturedStderr();
}

bool nvrtc_is_open() {
  std::ostringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  EXPECT_THAT(maps.str(), HasSubstr("libc"));
  return maps.str().find("libnvrtc") != std::string::npos;
}

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name), before_(detail::environment(name)) {
  set_variable(name, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, before_ ? before_->c_str() : nullptr); }

}  // namespace shapejit::testing
