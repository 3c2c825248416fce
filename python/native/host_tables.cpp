#include "host_tables.hpp"

#include <cstring>

#include "scalars.hpp"

namespace shapejit::python {
namespace {

// A copy, because reading an item may run code that changes a list.
nb::tuple items_of(nb::handle sequence, Subject subject, const std::function<std::string()>& expected) {
  PyObject* items = PySequence_Tuple(sequence.ptr());
  if (items == nullptr) reject_value(subject, "has", sequence, expected());
  return nb::steal<nb::tuple>(items);
}

// A vector, or rows of a fixed width. Lists are read here, since torch.tensor takes longer over one than the whole call
// does.
Array array_from(nb::handle list, const Argument& argument, Subject subject) {
  const bool floating = element_type(argument.dtypes[0]).is_floating();
  const std::int64_t width = argument.sizes.size() > 1 ? argument.sizes[1].value : 0;
  const auto row_words = [&] {
    return argument.reason.empty() ? std::to_string(width) + " numbers in each row" : argument.reason;
  };
  const nb::tuple rows = items_of(
      list, subject, [&] { return "a tensor or a list of " + (width == 0 ? "numbers" : "rows: " + row_words()); });
  const auto count = static_cast<std::int64_t>(rows.size());
  Array array(floating ? DType::f64 : DType::i64, width == 0 ? Dims{count} : Dims{count, width});
  std::byte* next = array.bytes().data();
  const auto put = [&](nb::handle item) {
    const auto word =
        floating ? std::bit_cast<std::int64_t>(real_of(item, subject, "has")) : integer_of(item, subject, "has");
    std::memcpy(std::exchange(next, next + sizeof(word)), &word, sizeof(word));
  };
  for (const nb::handle row : rows) {
    if (width == 0) {
      put(row);
      continue;
    }
    const nb::tuple items = items_of(row, subject, row_words);
    if (std::cmp_not_equal(items.size(), width)) reject_value(subject, "has", row, row_words());
    for (const nb::handle item : items) put(item);
  }
  return array;
}

// A NumPy array is read like a list beside any other kind, since that is how tokenizers hand grids over.
bool is_read_in_place(nb::handle table, const Operands& operands) {
  if (PyList_Check(table.ptr()) || PyTuple_Check(table.ptr())) return false;
  const Library* library = library_of(table);
  return library == operands.library() || (library != nullptr && library->array_type != "numpy.ndarray");
}

}  // namespace

void HostTables::read(Operands& operands, std::size_t index, const Argument& argument, nb::handle given,
                      Subject subject) {
  constexpr std::size_t kUsualTables = 3;
  tables_.reserve(kUsualTables);
  if (is_read_in_place(given, operands)) {
    tables_.emplace_back(index, subject.name, given, std::nullopt, operands.read(given, subject.name));
    return;
  }
  Array values = array_from(given, argument, subject);
  const Tensor view(values.bytes().data(), values.dtype(), values.sizes(), Device::host());
  tables_.emplace_back(index, subject.name, given, std::move(values), view);
}

void HostTables::pass_all(Call& call, Operands& operands, std::int64_t most) {
  const auto host_values = [](const Table& table) {
    return table.view.device() == Device::host() ? table.view.elements() : 0;
  };
  std::int64_t total = 0;
  for (const Table& table : tables_) total += host_values(table);
  for (Table& table : tables_) {
    if (total > most && host_values(table) > 0)
      table.view = table.listed ? operands.read_uploaded(*table.listed, table.name)
                                : operands.read_moved(table.given, table.name);
    call.set_tensor(table.index, table.view);
  }
}

}  // namespace shapejit::python
