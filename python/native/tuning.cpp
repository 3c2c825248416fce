// Tuning among Python functions. shapejit/_tuning.py has checked the types.
#include "shapejit/tuning.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "binding.hpp"
#include "specs.hpp"

namespace shapejit::python {
namespace {

std::string tune_functions(const std::string& problem, const std::vector<std::pair<std::string, nb::object>>& functions,
                           nb::handle is_right, std::optional<int> index) {
  const Device device = device_or_current(index);
  nb::object result;
  std::vector<Candidate> candidates;
  candidates.reserve(functions.size());
  for (const auto& [name, function] : functions) {
    const auto queue = [&result, call = nb::handle(function)](Stream /*the_current_one*/) {
      const WithGil held;
      result = call();
    };
    const auto judge = [&] {
      const WithGil held;
      return static_cast<bool>(nb::bool_(is_right(result)));
    };
    candidates.push_back({.name = name, .queue = queue, .is_right = judge});
  }
  const Stream stream = current_stream(device);
  Engine& target = engine();
  return without_gil([&] { return tune_on_stream(target, problem, candidates, stream, device); });
}

std::optional<std::string> winner_of(const std::string& problem, std::optional<int> index) {
  const Device device = device_or_current(index);
  Engine& target = engine();
  return without_gil([&] { return tuned(target, problem, device); });
}

}  // namespace

void define_tuning(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("tune", &tune_functions, any, any, any, any);
  module.def("tuned", &winner_of, any, any);
}

}  // namespace shapejit::python
