#include "core/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <utility>

#include "core/error.hpp"
#include "core/leaf_mutex.hpp"
#include "shapejit/log.hpp"

namespace shapejit::detail {
namespace {

// Never destroyed, because static objects of the host may log from their destructors.
struct Log {
  Log() {
    console.set_pattern("[%T.%e] [%n] [%l] %v");
    console.set_level(spdlog::level::warn);
  }

  LeafMutex mutex;  // held for each message
  spdlog::logger console{"shapejit", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  LogHandler handler;
};

Log& the_log() {
  static Log* const instance = new Log;
  return *instance;
}

// Then this thread holds the mutex, and what it logs goes to stderr.
thread_local bool in_log_handler = false;

bool handler_takes(LogLevel level, const std::string& message) {
  if (in_log_handler || !the_log().handler) return false;
  bool taken = true;
  in_log_handler = true;
  try {
    the_log().handler(level, message);
  } catch (...) {  // a message may come from a destructor or a background thread
    taken = false;
  }
  in_log_handler = false;
  return taken;
}

void write_log(LogLevel level, spdlog::level::level_enum own_level, const std::string& message) {
  if (!the_log().console.should_log(own_level)) return;
  std::unique_lock lock(the_log().mutex, std::defer_lock);
  if (!in_log_handler) lock.lock();
  if (!handler_takes(level, message)) the_log().console.log(own_level, spdlog::string_view_t(message));
}

}  // namespace

void set_log_level(const std::string& name) {
  const std::string word = lowercase(name);
  const auto level = spdlog::level::from_str(word);
  if (level == spdlog::level::off && word != "off") {
    reject("the log level (SHAPEJIT_LOG) is '{}'; use trace, debug, info, warn, error, critical or off", name);
  }
  the_log().console.set_level(level);
}

void log_debug(const std::string& message) { write_log(LogLevel::debug, spdlog::level::debug, message); }
void log_info(const std::string& message) { write_log(LogLevel::info, spdlog::level::info, message); }
void log_warning(const std::string& message) { write_log(LogLevel::warning, spdlog::level::warn, message); }

}  // namespace shapejit::detail

shapejit::LogHandler shapejit::set_log_handler(LogHandler handler) {
  if (detail::in_log_handler) detail::reject("set_log_handler: a handler cannot replace itself; call this outside it");
  const std::lock_guard lock(detail::the_log().mutex);
  return std::exchange(detail::the_log().handler, std::move(handler));
}
