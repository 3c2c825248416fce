// Python values as an operator's arguments that are not tensors.
#pragma once

#include <vector>

#include "library.hpp"
#include "shapejit/call.hpp"

namespace shapejit::python {

// Each of these refuses a value that is not of its kind. `verb` is "is" for the argument itself, and "has" for a part.
std::int64_t integer_of(nb::handle value, Subject subject, const char* verb = "is");
double real_of(nb::handle value, Subject subject, const char* verb = "is");

[[noreturn]] void reject_value(Subject subject, const char* verb, nb::handle value, const std::string& expected);

// A list is kept in `lists`, for the call to have a view of.
void read_scalar(Call& call, std::size_t index, Argument::Kind kind, nb::handle value, Subject subject,
                 std::vector<std::vector<std::int64_t>>& lists);

}  // namespace shapejit::python
