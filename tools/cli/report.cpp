#include "report.hpp"

#include <cmath>
#include <iostream>
#include <sstream>

namespace shapejit::cli {

std::string where_of(const DeviceInfo& device) {
  return device.device == Device::host() ? "in the emulator" : "on " + device.name + " (" + device.arch + ")";
}

Json to_json(const KernelRecord& record) {
  return {{"name", record.name},
          {"arch", record.arch},
          {"origin", std::array{"compiled", "disk", "bundle"}.at(static_cast<std::size_t>(record.origin))},
          {"milliseconds", record.milliseconds},
          {"bytes", record.bytes},
          {"key", record.key},
          {"path", record.path}};
}

std::string to_line(const KernelRecord& record) {
  return record.name + " for " + record.arch + ": " +
         std::array{"compiled", "read from the disk cache", "read from a bundle"}.at(
             static_cast<std::size_t>(record.origin)) +
         " in " + figure(record.milliseconds) + " ms, " + std::to_string(record.bytes) + " bytes";
}

std::string text_of(const Json& report) { return report.dump(2, ' ', false, Json::error_handler_t::replace); }

void print_json(const Json& report) { say(text_of(report)); }

void say(const std::string& line) { std::cout << line << '\n' << std::flush; }

std::string figure(double value, int digits) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text.precision(value >= std::pow(10, digits - 1) ? 15 : digits);
  text << (value >= std::pow(10, digits - 1) ? std::round(value) : value);
  return text.str();
}

}  // namespace shapejit::cli
