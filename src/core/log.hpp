// The library's log, on stderr or to the host's handler.
// Its logger is not in spdlog's registry, so the host's own logging is left alone.
#pragma once

#include <string>

namespace shapejit::detail {

void set_log_level(const std::string& name);
void log_debug(const std::string& message);
void log_info(const std::string& message);
void log_warning(const std::string& message);

}  // namespace shapejit::detail
