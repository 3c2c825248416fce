// Python values as the arguments of a user's kernel, checked against its parameters.
#pragma once

#include "operands.hpp"
#include "shapejit/group.hpp"
#include "shapejit/kernel.hpp"

namespace shapejit::python {

// Stands for an array that the launch makes and returns.
struct WantedOutput {
  DType dtype;
  Dims sizes;
};

// A kernel's parameter, and what messages call its argument.
struct NamedParameter {
  Parameter type;
  std::string name;
};

// It needs the GIL, and must not outlive what it is made from.
class KernelArguments {
 public:
  // Without `strided`, arrays must be contiguous.
  KernelArguments(const char* kernel, std::span<const NamedParameter> parameters, const nb::tuple& values,
                  bool strided);

  [[nodiscard]] std::span<void*> addresses() { return addresses_; }
  [[nodiscard]] const Operands& operands() const { return operands_; }
  [[nodiscard]] std::optional<Device> device() const { return device_; }  // of the arrays
  [[nodiscard]] Group* group() const { return group_; }                   // the one that stands for its Peers, or null

  // The arrays that were given, those of them that the kernel may write, and those that were made.
  [[nodiscard]] const std::vector<nb::handle>& arrays() const { return arrays_; }
  [[nodiscard]] const std::vector<nb::handle>& written() const { return written_; }
  [[nodiscard]] const std::vector<nb::object>& outputs() const { return outputs_; }

  // None, the one output, or a tuple of them.
  [[nodiscard]] nb::object results() const;

 private:
  // Aligned for any argument, a tensor map too.
  struct alignas(128) Slot {
    std::array<std::byte, 128> bytes;
  };

  void put_peers(void* slot, Group& group, const NamedParameter& parameter);
  void* pointer_from(nb::handle value, const NamedParameter& parameter);
  void* pointer_to_new(const WantedOutput& wanted, const NamedParameter& parameter);

  const char* kernel_;
  bool strided_;
  Operands operands_;
  std::optional<Device> device_;
  Group* group_ = nullptr;
  std::vector<Slot> slots_;
  std::vector<void*> addresses_;
  std::vector<nb::handle> arrays_, written_;
  std::vector<nb::object> outputs_;
};

}  // namespace shapejit::python
