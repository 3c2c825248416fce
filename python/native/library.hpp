// The array libraries that a call can take its arguments from. All of it needs the GIL, unless it says otherwise.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "shapejit/array.hpp"
#include "shapejit/runtime.hpp"
#include "shapejit/tensor.hpp"

static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 3, "dlpack.h must be 1.3 or later");

namespace shapejit::python {

namespace nb = nanobind;

// An argument, for messages.
struct Subject {
  const char* op;
  const char* name;

  // `reason` continues a sentence that starts with the name.
  [[noreturn]] void reject(const std::string& reason) const;
};

struct Description {
  DLTensor tensor{};  // its strides are never null
  bool read_only = false;
  nb::object keeper{};      // if there is one, the description and the memory last as long as it does
  Stream stream = nullptr;  // only with a keeper: one of the array's own, with which a call must be ordered
};

template <class T>
nb::object keeper_of(std::unique_ptr<T> held) {
  return nb::capsule(held.release(), [](void* kept) noexcept { delete static_cast<T*>(kept); });
}

// For a library that gives no DLTensor. `sizes` and `strides` are tuples that count elements.
Description description_of(std::uintptr_t address, DLDevice device, DLDataType type, nb::handle sizes,
                           nb::handle strides);

inline void* address_of(const DLTensor& tensor) { return static_cast<char*>(tensor.data) + tensor.byte_offset; }

class Library {
 public:
  Library(std::string type, bool frozen) : array_type(std::move(type)), immutable(frozen) {}
  virtual ~Library() = default;

  [[nodiscard]] virtual bool imported() const = 0;  // by the program; shapejit never does that for it
  [[nodiscard]] virtual bool owns(nb::handle object) const = 0;
  [[nodiscard]] virtual Description describe(nb::handle array, Subject subject) const = 0;

  // The stream that a call goes on. `device` is a GPU.
  [[nodiscard]] virtual Stream stream(Device device) const = 0;

  // A contiguous array on the device of `like`, from the library's own allocator.
  [[nodiscard]] virtual nb::object empty(nb::handle like, DType dtype, const Dims& sizes) const = 0;

  // The same by a quicker way, on the current GPU. Null if there is none.
  [[nodiscard]] virtual nb::object quickly_empty(DType /*dtype*/, const Dims& /*sizes*/) const { return {}; }

  [[nodiscard]] virtual nb::object copy(nb::handle array) const = 0;

  // On the device of `like`.
  [[nodiscard]] virtual nb::object moved_beside(nb::handle like, nb::handle array) const = 0;
  [[nodiscard]] virtual nb::object uploaded_beside(nb::handle like, const Array& values) const = 0;

  // What the caller gets for an array from `empty`, once the kernels are queued.
  [[nodiscard]] virtual nb::object result(nb::object array) const { return array; }

  const std::string array_type;  // "torch.Tensor"

  // Only arrays from `empty` may be written. Such a library does not know of our kernels, so a call waits for them.
  const bool immutable;
};

const Library& torch_library();

// Throws if the PyTorch that the program has imported is too old.
void require_recent_torch();

// Reads a tensor through Python, where PyTorch has no exchange table. `dtypes` are its objects for kElementTypes.
Description describe_by_attributes(nb::handle tensor, std::span<const nb::handle> dtypes);

// Whether a dispatch mode or autograd may need to hear of a call. `differentiable` holds indices of `values`. Every
// eager call asks, and Python would take several times as long over it.
bool is_observed(const nb::tuple& values, const nb::tuple& differentiable, nb::handle out);

// Each throws while that tracer of PyTorch's records this thread: it would see the outputs made, but no kernel. Only
// what has no custom op needs the second. Neither tracer is active inside a custom op.
void refuse_jit_trace(const char* op);
void refuse_fx_trace(const char* op);

// Of PyTorch, which must be imported, and of its tensors. Each takes a few nanoseconds, and is false also if this
// release gives no quick way to tell.
bool surely_has_no_jit_trace();
bool surely_has_no_dispatch_mode();
bool surely_requires_no_gradient(nb::handle tensor);
bool surely_has_memory(nb::handle tensor, const DLTensor& described);

// What kind of tensor without memory this is, and what to do about it. Empty if it has its memory.
std::string missing_memory(nb::handle tensor);

// CuPy, JAX and NumPy, and then the next.
std::span<const Library* const> adapted_libraries();

// Whatever offers __cuda_array_interface__ and belongs to no other library.
const Library& cuda_array_library();

// For a library without a current stream. Each thread has its own, so that ranks do not queue behind each other, and a
// fault reaches the thread that caused it.
const OwnedStream& private_stream(Device device);

// Null for anything that is not an array.
const Library* library_of(nb::handle object);

// Notes whose arrays this thread's call has, for the three functions below.
void begin_call(const Library& library);

// That of the library of this thread's latest call; before any, PyTorch's or CuPy's if the program has imported it.
Stream current_stream(Device device);

// That one, and the current stream of each other library that any call has had arrays from.
std::vector<Stream> current_streams(Device device);

// An Allocator: PyTorch's for a call with its tensors, else the engine's pool. It takes the GIL itself.
std::shared_ptr<void> allocate_workspace(std::size_t bytes, Device device, Stream stream);
std::shared_ptr<void> allocate_from_torch(std::size_t bytes, Device device);

nb::object tuple_of(const Dims& values);

// For messages: "a list", "an int".
std::string a_type(nb::handle value);

// The first line of an exception's message.
std::string summary_of(const nb::python_error& error);

}  // namespace shapejit::python
