#include "binding.hpp"

namespace shapejit::python {
namespace {

nb::object call_hyena_conv(nb::handle x1, nb::handle x2, nb::handle v, nb::handle h, nb::handle bias,
                           std::int64_t num_groups, std::int64_t group_dim, Group* group, bool zigzag, bool flip_taps,
                           bool sharded_filter, nb::object out) {
  Operands operands("hyena_conv");
  const HyenaConv call = read_for(group, [&] {
    const Tensor gate = operands.read_aligned(x1, "x1");
    // With other than three axes, the operator's own checks will say what is wrong.
    const Dims& sizes = gate.sizes();
    const Tensor result = operands.write_or_make(
        out, gate, [&] { return sizes.size() == 3 ? Dims{sizes[0], sizes[2], sizes[1]} : Dims{0}; });
    return HyenaConv{.x1 = gate,
                     .x2 = operands.read_aligned(x2, "x2"),
                     .v = operands.read_aligned(v, "v"),
                     .h = operands.read_aligned(h, "h"),
                     .bias = operands.read_aligned_if_given(bias, "bias"),
                     .num_groups = num_groups,
                     .group_dim = group_dim,
                     .out = result,
                     .group = group,
                     .zigzag = zigzag,
                     .flip_taps = flip_taps,
                     .sharded_filter = sharded_filter};
  });
  queue(hyena_conv, call, operands, call.x1, group);
  return out;
}

}  // namespace

void define_hyena_conv(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("hyena_conv", &call_hyena_conv, any, any, any, any, any, any, any, any, any, any, any, any);
}

}  // namespace shapejit::python
