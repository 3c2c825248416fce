#include "core/log.hpp"

#include <thread>

#include "support/backends.hpp"

namespace shapejit::testing {
namespace {

struct HostLog : ::testing::Test {
  HostLog() {
    set_log_handler([this](LogLevel level, std::string_view message) { heard.emplace_back(level, message); });
  }
  ~HostLog() override {
    set_log_handler({});
    detail::set_log_level("warn");
  }

  std::vector<std::pair<LogLevel, std::string>> heard;
};

TEST_F(HostLog, GetsWhatTheLevelLetsThroughInPlaceOfStderr) {
  const Engine engine({.log = "info"});
  EXPECT_EQ(stderr_of([] {
              detail::log_debug("hidden");
              detail::log_info("one {}");
              detail::log_warning("two");
            }),
            "");
  EXPECT_EQ(heard, (decltype(heard){{LogLevel::info, "one {}"}, {LogLevel::warning, "two"}}));
}

TEST_F(HostLog, AnEmptyHandlerRestoresStderrAndTheOldOneCanBePutBack) {
  const LogHandler before = set_log_handler({});
  EXPECT_THAT(stderr_of([] { detail::log_warning("aloud"); }), HasSubstr("[shapejit] [warning] aloud"));
  set_log_handler(before);
  detail::log_warning("again");
  EXPECT_EQ(heard, (decltype(heard){{LogLevel::warning, "again"}}));
}

TEST_F(HostLog, AHandlerThatThrowsOrLogsLosesNoMessage) {
  set_log_handler([](LogLevel, std::string_view) {
    detail::log_warning("inner");
    EXPECT_THAT(error_of(ErrorKind::argument, [] { set_log_handler({}); }), HasSubstr("cannot replace itself"));
    throw std::runtime_error("the host's log is full");
  });
  EXPECT_THAT(stderr_of([] { detail::log_warning("outer"); }), AllOf(HasSubstr("inner"), HasSubstr("outer")));
}

TEST_F(HostLog, IsCalledByOneThreadAtATime) {
  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) {
    thread = std::jthread([] {
      for (int i = 0; i < 500; ++i) detail::log_warning("busy");
    });
  }
  threads.clear();
  EXPECT_EQ(heard.size(), 2000);
}

}  // namespace
}  // namespace shapejit::testing
