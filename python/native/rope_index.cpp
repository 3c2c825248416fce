#include <cstring>

#include "binding.hpp"

namespace shapejit::python {
namespace {

constexpr const char* kName = "rope_index";

[[noreturn]] void refuse_value(const char* name, nb::handle value, const char* expected) {
  PyErr_Clear();
  constexpr std::size_t kLongest = 60;
  const std::string shown = std::string(nb::repr(value).c_str()).substr(0, kLongest);
  throw Error(ErrorKind::argument, std::string(kName) + ": " + name + " has " + shown + ", but needs " + expected);
}

std::int64_t integer_of(nb::handle value, const char* name) {
  const std::int64_t number = PyLong_AsLongLong(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) refuse_value(name, value, "an integer of 64 bits");
  return number;
}

double real_of(nb::handle value, const char* name) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) refuse_value(name, value, "a number");
  return number;
}

// A copy, because reading an item may run code that changes a list.
nb::tuple items_of(nb::handle sequence, const char* name, const char* expected) {
  PyObject* items = PySequence_Tuple(sequence.ptr());
  if (items == nullptr) refuse_value(name, sequence, expected);
  return nb::steal<nb::tuple>(items);
}

template <class T>
void put(Array& array, std::size_t index, T value) {
  std::memcpy(array.bytes().data() + index * sizeof(T), &value, sizeof(T));
}

// Lists are read here, since torch.tensor takes longer over one than the whole call does.
Array grids_from(nb::handle list, const char* name) {
  const nb::tuple rows = items_of(list, name, "a tensor or a list of [t, h, w]");
  Array grids(DType::i64, {static_cast<std::int64_t>(rows.size()), 3});
  std::size_t at = 0;
  for (const nb::handle row : rows) {
    const nb::tuple sizes = items_of(row, name, "[t, h, w] for each grid");
    if (sizes.size() != 3) refuse_value(name, row, "[t, h, w] for each grid");
    for (const nb::handle size : sizes) put(grids, at++, integer_of(size, name));
  }
  return grids;
}

Array seconds_from(nb::handle list, const char* name) {
  const nb::tuple items = items_of(list, name, "a tensor or a list of numbers");
  Array seconds(DType::f64, {static_cast<std::int64_t>(items.size())});
  std::size_t at = 0;
  for (const nb::handle item : items) put(seconds, at++, real_of(item, name));
  return seconds;
}

// A NumPy array is read like a list beside any other kind, since that is how tokenizers hand grids over.
bool is_read_in_place(nb::handle table, const Operands& operands) {
  if (PyList_Check(table.ptr()) || PyTuple_Check(table.ptr())) return false;
  const Library* library = library_of(table);
  return library == operands.library() || (library != nullptr && library->array_type != "numpy.ndarray");
}

// Grids or seconds, and the memory of those from a list.
class Table {
 public:
  Table(Operands& operands, nb::handle given, const char* name, Array (*from_list)(nb::handle, const char*))
      : given_(given), name_(name) {
    if (given.is_none()) return;
    if (is_read_in_place(given, operands)) {
      view_ = operands.read(given, name);
    } else {
      Array& values = values_.emplace(from_list(given, name));
      view_ = Tensor(values.bytes().data(), values.dtype(), values.sizes(), Device::host());
    }
  }

  [[nodiscard]] const std::optional<Tensor>& view() const { return view_; }
  [[nodiscard]] std::int64_t host_values() const {
    return view_ && view_->device() == Device::host() ? view_->elements() : 0;
  }

  void move_beside_ids(Operands& operands) {
    if (host_values() == 0) return;
    view_ = values_ ? operands.read_uploaded(*values_, name_) : operands.read_moved(given_, name_);
  }

 private:
  nb::handle given_;
  const char* name_;
  std::optional<Array> values_;
  std::optional<Tensor> view_;
};

RopeConvention convention_of(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) refuse_value("convention", name, "a preset's name, such as 'qwen2.5-vl'");
  return rope_convention(nb::borrow<nb::str>(name).c_str());
}

nb::tuple call_rope_index(nb::handle input_ids, nb::handle image_grids, nb::handle video_grids, nb::handle seconds,
                          nb::handle mask, nb::handle merge, nb::handle image_token, nb::handle video_token,
                          nb::handle start_token, nb::handle tokens_per_second, nb::handle convention,
                          nb::handle token_types, bool check) {
  Operands operands(kName);
  const Tensor ids = operands.read(input_ids, "input_ids");
  Table images(operands, image_grids, "image_grid_thw", grids_from);
  Table videos(operands, video_grids, "video_grid_thw", grids_from);
  Table steps(operands, seconds, "second_per_grid_ts", seconds_from);
  if (images.host_values() + videos.host_values() + steps.host_values() > kMostRopeHostValues) {
    for (Table* table : {&images, &videos, &steps}) table->move_beside_ids(operands);
  }

  // Without two axes the outputs are empty, and the operator's own checks say what is wrong.
  const Dims sizes = ids.sizes().size() == 2 ? ids.sizes() : Dims{0, 0};
  const Output positions = operands.make(DType::i64, {3, sizes[0], sizes[1]});
  const Output deltas = operands.make(DType::i64, {sizes[0], 1});
  const RopeIndex call{.input_ids = ids,
                       .image_grid_thw = images.view(),
                       .video_grid_thw = videos.view(),
                       .second_per_grid_ts = steps.view(),
                       .attention_mask = operands.read_if_given(mask, "attention_mask"),
                       .spatial_merge_size = integer_of(merge, "spatial_merge_size"),
                       .image_token_id = integer_of(image_token, "image_token_id"),
                       .video_token_id = integer_of(video_token, "video_token_id"),
                       .vision_start_token_id = integer_of(start_token, "vision_start_token_id"),
                       .tokens_per_second = static_cast<float>(real_of(tokens_per_second, "tokens_per_second")),
                       .convention = convention_of(convention),
                       .token_types = operands.read_if_given(token_types, "token_types"),
                       .positions = positions.view,
                       .deltas = deltas.view,
                       .check = check};
  queue(rope_index, call, operands, ids, nullptr);
  return nb::make_tuple(operands.result(positions.object), operands.result(deltas.object));
}

}  // namespace

void define_rope_index(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("rope_index", &call_rope_index, any, any, any, any, any, any, any, any, any, any, any, any, nb::arg());
}

}  // namespace shapejit::python
