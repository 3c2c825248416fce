// Sends the library's messages to your own log.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "shapejit/export.hpp"

namespace shapejit {

enum class LogLevel : std::uint8_t { debug, info, warning };

// Gets each message that the level (Options::log or SHAPEJIT_LOG) lets through, without a prefix or a final line break.
// Calls come one at a time, from any thread, the library's background ones too, and perhaps under its locks: do not use
// an Engine there, nor wait for a thread that does. If it throws, the message goes to stderr.
using LogHandler = std::function<void(LogLevel level, std::string_view message)>;

// For the whole process; an empty one restores stderr. Returns the previous handler, which is not running and will not
// be called again.
SHAPEJIT_API LogHandler set_log_handler(LogHandler handler);

}  // namespace shapejit
