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
    Output result = out.is_none() ? operands.make_alike(shards, {size_along(shards, 2), size_along(matrix, 2)})
                                  : Output{.object = out, .view = operands.write(out, "out")};
    out = std::move(result.object);
    return GatherLinear{.x = shards,
                        .weight = matrix,
                        .bias = bias.is_none() ? std::nullopt : std::optional(operands.read_aligned(bias, "bias")),
                        .out = result.view,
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
