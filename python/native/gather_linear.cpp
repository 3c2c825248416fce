#include "binding.hpp"

namespace shapejit::python {
namespace {

// Zero where there is no such axis: the operator's own checks will then say what is wrong.
std::int64_t size_along(const Tensor& tensor, std::size_t from_end) {
  return tensor.sizes().size() < from_end ? 0 : tensor.sizes()[tensor.sizes().size() - from_end];
}

nb::object call_gather_linear(nb::handle x, nb::handle weight, nb::handle bias, Group* group, nb::object out) {
  Operands operands("gather_linear");
  const GatherLinear call = read_for(group, [&] {
    const Tensor shards = operands.read_aligned(x, "x");
    const Tensor matrix = operands.read_aligned(weight, "weight");
    const Tensor result =
        operands.write_or_make(out, shards, [&] { return Dims{size_along(shards, 2), size_along(matrix, 2)}; });
    return GatherLinear{.x = shards,
                        .weight = matrix,
                        .bias = operands.read_aligned_if_given(bias, "bias"),
                        .out = result,
                        .group = group};
  });
  queue(gather_linear, call, operands, call.x, group);
  return out;
}

}  // namespace

void define_gather_linear(nb::module_& module) {
  module.def("gather_linear", &call_gather_linear, nb::arg().none(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg().none());
}

}  // namespace shapejit::python
