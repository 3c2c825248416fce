// The tensors of a call that may be on the host, and so may also be lists.
#pragma once

#include <vector>

#include "operands.hpp"
#include "shapejit/call.hpp"

namespace shapejit::python {

class HostTables {
 public:
  void read(Operands& operands, std::size_t index, const Argument& argument, nb::handle given, Subject subject);

  // If those on the host hold more than `most` values, they are first moved to the device of the other arrays.
  void pass_to(Call& call, Operands& operands, std::int64_t most) {
    if (!tables_.empty()) pass_all(call, operands, most);
  }

 private:
  struct Table {
    std::size_t index;
    const char* name;
    nb::handle given;
    std::optional<Array> listed;  // the memory of one that came as a list
    Tensor view;
  };

  void pass_all(Call& call, Operands& operands, std::int64_t most);

  std::vector<Table> tables_;
};

}  // namespace shapejit::python
