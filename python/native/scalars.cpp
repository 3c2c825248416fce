#include "scalars.hpp"

namespace shapejit::python {
namespace {

std::vector<std::int64_t> integers_of(nb::handle value, Subject subject) {
  // A copy, because reading an item may run code that changes a list.
  const nb::object items = nb::steal(PySequence_Tuple(value.ptr()));
  std::vector<std::int64_t> numbers;
  if (items.is_valid()) {
    for (const nb::handle item : nb::borrow<nb::tuple>(items)) {
      numbers.push_back(PyLong_AsLongLong(item.ptr()));
      if (PyErr_Occurred() != nullptr) break;
    }
  }
  if (PyErr_Occurred() != nullptr) reject_value(subject, "is", value, "a list of whole numbers");
  return numbers;
}

}  // namespace

void reject_value(Subject subject, const char* verb, nb::handle value, const std::string& expected) {
  PyErr_Clear();
  constexpr int kLongest = 60;
  const nb::object shown = nb::repr(value)[nb::slice(kLongest)];
  subject.reject(std::string(verb) + " " + nb::str(shown).c_str() +
                 (verb[0] == 'i' ? ", but must be " : ", but needs ") + expected);
}

std::int64_t integer_of(nb::handle value, Subject subject, const char* verb) {
  const std::int64_t number = PyLong_AsLongLong(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) reject_value(subject, verb, value, "a whole number of 64 bits");
  return number;
}

double real_of(nb::handle value, Subject subject, const char* verb) {
  const nb::object number = nb::steal(PyNumber_Float(value.ptr()));
  if (!number.is_valid()) reject_value(subject, verb, value, "a number");
  return PyFloat_AsDouble(number.ptr());
}

void read_scalar(Call& call, std::size_t index, Argument::Kind kind, nb::handle value, Subject subject,
                 std::vector<std::vector<std::int64_t>>& lists) {
  switch (kind) {
    case Argument::Kind::integer: return call.set_integer(index, integer_of(value, subject));
    case Argument::Kind::real: return call.set_real(index, real_of(value, subject));
    case Argument::Kind::flag: return call.set_flag(index, static_cast<bool>(nb::bool_(value)));
    case Argument::Kind::integers: return call.set_integers(index, lists.emplace_back(integers_of(value, subject)));
    default:
      if (!nb::isinstance<nb::str>(value)) reject_value(subject, "is", value, "a preset's name");
      call.set_word(index, nb::borrow<nb::str>(value).c_str());
  }
}

}  // namespace shapejit::python
