// The arrays of one call. The first that it reads decides the library, and is the model for its outputs.
#pragma once

#include <optional>

#include "library.hpp"

namespace shapejit::python {

struct Output {
  nb::object object;
  Tensor view;
};

struct NamedStream {
  Device device;
  Stream stream;
};

// Views are valid while this and their arrays live. It needs the GIL.
class Operands {
 public:
  explicit Operands(const char* op) : op_(op) {}

  Tensor read(nb::handle array, const char* name) { return view(array, name, false); }
  Tensor write(nb::handle array, const char* name) { return view(array, name, true); }

  // Reads a copy where the elements are misaligned, as weights mapped from a safetensors file can be.
  Tensor read_aligned(nb::handle array, const char* name);

  // For any type and any number of axes.
  DLTensor describe(nb::handle array, const char* name, bool writes);
  [[nodiscard]] Device device_of(const DLTensor& tensor, nb::handle array, const char* name) const;

  // These need an array to have been read.
  Output make(DType dtype, const Dims& sizes);
  Tensor read_moved(nb::handle array, const char* name) { return keep(library_->moved_beside(first_, array), name); }
  Tensor read_uploaded(const Array& values, const char* name) {
    return keep(library_->uploaded_beside(first_, values), name);
  }

  // What to return for an array that `make` made, or for None.
  [[nodiscard]] nb::object result(nb::object made) const;

  // Null until an array has been read.
  [[nodiscard]] const Library* library() const { return library_; }

  // Those that the arrays name as their own, each once. Only __cuda_array_interface__ has any.
  [[nodiscard]] std::span<const NamedStream> streams() const { return streams_; }

 private:
  Tensor view(nb::handle array, const char* name, bool writes);
  Tensor keep(nb::object array, const char* name);
  void hold(Description& described);
  [[noreturn]] void reject_kind(nb::handle object, const char* name) const;

  const char* op_;
  const Library* library_ = nullptr;
  nb::handle first_;
  std::optional<Device> first_device_;
  const char* first_name_ = nullptr;
  std::vector<nb::object> kept_;
  std::vector<NamedStream> streams_;
};

DLDataType dlpack_type(DType dtype);

}  // namespace shapejit::python
