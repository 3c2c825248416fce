// Every operator, through its signature.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "binding.hpp"
#include "defined.hpp"
#include "host_tables.hpp"
#include "scalars.hpp"

namespace shapejit::python {
namespace {

using Kind = Argument::Kind;
using Role = Argument::Role;

nb::tuple formula_in_python(const Formula& formula) {
  constexpr std::array kNames{"number",   "name",     "size",   "scalar", "sum", "ranks", "grouped", "add",
                              "subtract", "multiply", "divide", "cdiv",   "min", "max",   "choose",  "leading"};
  nb::list terms;
  for (const Formula& term : formula.terms) terms.append(formula_in_python(term));
  return nb::make_tuple(kNames.at(static_cast<std::size_t>(formula.op)), formula.value, formula.axis, nb::tuple(terms));
}

// As shapejit._signature.Argument takes it.
nb::tuple argument_in_python(const Argument& argument) {
  constexpr std::array kKinds{"tensor", "integer", "real", "flag", "word", "integers"};
  constexpr std::array kRoles{"input", "output", "updated"};
  nb::list dtypes, sizes;
  for (const DType dtype : argument.dtypes) dtypes.append(element_type(dtype).numpy_name);
  for (const Formula& size : argument.sizes) sizes.append(formula_in_python(size));
  return nb::make_tuple(argument.name, kKinds.at(static_cast<std::size_t>(argument.kind)),
                        kRoles.at(static_cast<std::size_t>(argument.role)), argument.optional, argument.given_with,
                        nb::tuple(dtypes), argument.dtype_of, nb::tuple(sizes), argument.reason, argument.has_rest,
                        argument.may_be_on_host, argument.leading_of, argument.fallback);
}

class BoundOperator {
 public:
  explicit BoundOperator(const AnyOperator& op) : op_(op), name_(op.name()), arguments_(op.signature().arguments) {
    inputs_ = std::ranges::find(arguments_, Role::output, &Argument::role) - arguments_.begin();
    values_ = inputs_ + std::ranges::count_if(std::span(arguments_).subspan(inputs_), is_asked_for);
  }

  [[nodiscard]] const AnyOperator& op() const { return op_; }
  [[nodiscard]] const Signature& signature() const { return op_.signature(); }

  // `values` are the inputs, and then a flag for each output that is made only if asked for. `out`, unless it is None,
  // is the first output. Returns the one output, or a tuple with None for those that were not made.
  [[gnu::hot]] nb::object call(const nb::tuple& values, Group* group, nb::handle out) const {
    Operands operands(name_.c_str());
    Call call(op_, group);
    Kept kept;
    Device device;
    nb::object results = read_for(group, [&] {
      device = read_inputs(values, operands, call, kept);
      return make_outputs(values, out, operands, call);
    });
    on_stream_of(operands, group != nullptr ? group->device() : device,
                 [&](Engine& target, Stream stream) { call.queue(target, stream); });
    return operands.library()->immutable ? finished(results, operands) : results;
  }

  void check_inputs(const nb::tuple& values) const {
    Operands operands(name_.c_str());
    Call call(op_);
    Kept kept;
    read_inputs(values, operands, call, kept);
    call.check_inputs();
  }

  // `expected` has an array for each tensor that is written, or is empty. Returns the winner's name.
  [[nodiscard]] std::string tune_on(const nb::tuple& values, const nb::dict& expected,
                                    std::optional<double> tolerance) const {
    Operands operands(name_.c_str());
    Call call(op_);
    Kept kept;
    const Device device = read_inputs(values, operands, call, kept);
    TuneOptions options{.tolerance = tolerance};
    for (const auto& [key, array] : expected) {
      const auto name = nb::cast<std::string>(key);
      options.expected.emplace(name, operands.read(array, ("the reference's " + name).c_str()));
    }
    std::string winner;
    on_stream_of(operands, device, [&](Engine& target, Stream stream) {
      options.stream = stream;
      winner = tune(target, call, options).winner;
    });
    return winner;
  }

 private:
  // What the call has views of, besides the operands' arrays.
  struct Kept {
    HostTables tables;
    std::vector<std::vector<std::int64_t>> lists;
  };

  static bool is_asked_for(const Argument& output) { return output.optional && !output.given_with; }

  Device read_inputs(const nb::tuple& values, Operands& operands, Call& call, Kept& kept) const {
    if (values.size() != values_) throw nb::type_error("the number of values is not that of the operator's inputs");
    Device device;
    for (std::size_t i = 0; i < inputs_; ++i) {
      const Argument& argument = arguments_[i];
      const nb::handle value = values[i];
      if (argument.optional && value.is_none()) continue;
      const Subject subject{name_.c_str(), argument.name.c_str()};
      if (argument.kind != Kind::tensor) {
        read_scalar(call, i, argument.kind, value, subject, kept.lists);
      } else if (argument.may_be_on_host) {
        kept.tables.read(operands, i, argument, value, subject);
      } else {
        const Tensor tensor = argument.role == Role::updated ? operands.write(value, subject.name)
                                                             : operands.read_aligned(value, subject.name);
        if (i == 0) device = tensor.device();
        call.set_tensor(i, tensor);
      }
    }
    kept.tables.pass_to(call, operands, most_host_values_);
    return device;
  }

  nb::object make_outputs(const nb::tuple& values, nb::handle out, Operands& operands, Call& call) const {
    std::size_t next_flag = inputs_;
    const auto output = [&](std::size_t index) -> nb::object {
      const Argument& argument = arguments_[index];
      if (argument.given_with && values[*argument.given_with].is_none()) return nb::none();
      if (is_asked_for(argument) && !nb::bool_(values[next_flag++])) return nb::none();
      if (index == inputs_ && !out.is_none()) {
        call.set_tensor(index, operands.write(out, argument.name.c_str()));
        return nb::borrow(out);
      }
      try {
        const TensorSpec spec = call.output(index);
        Output made = operands.make(spec.dtype, spec.sizes);
        call.set_tensor(index, made.view);
        return std::move(made.object);
      } catch (const std::exception&) {
        call.check_inputs();  // one that is wrong is the likelier cause of sizes that cannot be had
        throw;
      }
    };
    if (arguments_.size() == inputs_ + 1) return output(inputs_);
    nb::list all;
    for (std::size_t i = inputs_; i < arguments_.size(); ++i) all.append(output(i));
    return nb::tuple(all);
  }

  [[nodiscard]] nb::object finished(const nb::object& results, const Operands& operands) const {
    if (arguments_.size() == inputs_ + 1) return operands.result(results);
    nb::list all;
    for (const nb::handle result : results) all.append(operands.result(nb::borrow(result)));
    return nb::tuple(all);
  }

  AnyOperator op_;
  std::int64_t most_host_values_ = op_.signature().most_host_values;
  std::string name_;
  const std::vector<Argument>& arguments_;
  std::size_t inputs_, values_;
};

}  // namespace

void define_operators(nb::module_& module) {
  nb::class_<BoundOperator>(module, "Operator")
      .def("__init__",
           [](BoundOperator* self, const std::string& name) { new (self) BoundOperator(find_operator(name)); })
      .def("__init__",
           [](BoundOperator* self, const std::string& name, const std::string& signature, const KernelSpec& kernel,
              const std::vector<std::string>& geometry, bool dependent, bool cooperative, const KernelSpec& tuned) {
             new (self)
                 BoundOperator(defined_operator(name, signature, kernel, geometry, dependent, cooperative, tuned));
           })
      .def("check_inputs", &BoundOperator::check_inputs)
      .def("tune", &BoundOperator::tune_on, nb::arg(), nb::arg(), nb::arg().none())
      .def_prop_ro("name", [](const BoundOperator& op) { return op.op().name(); })
      .def_prop_ro("full_name", [](const BoundOperator& op) { return op.op().full_name(); })
      .def_prop_ro("order", [](const BoundOperator& op) { return op.signature().order; })
      .def_prop_ro("group_name", [](const BoundOperator& op) { return op.signature().group_name; })
      .def("call", &BoundOperator::call, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("call_unless_observed",
           [](const BoundOperator& op, const nb::tuple& values, const nb::tuple& differentiable) {
             return is_observed(values, differentiable, nb::none()) ? nb::not_implemented()
                                                                    : op.call(values, nullptr, nb::none());
           })
      .def_prop_ro("collective", [](const BoundOperator& op) { return op.signature().collective; })
      .def_prop_ro("rest_of", [](const BoundOperator& op) { return op.signature().rest_of; })
      .def_prop_ro("waits_if", [](const BoundOperator& op) { return op.signature().waits_if; })
      .def_prop_ro("arguments", [](const BoundOperator& op) {
        nb::list all;
        for (const Argument& argument : op.signature().arguments) all.append(argument_in_python(argument));
        return all;
      });
}

}  // namespace shapejit::python
