// Users' own templates, once loaded: their launches and their variables.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <set>

#include "autograd.hpp"
#include "binding.hpp"
#include "kernel_arguments.hpp"
#include "shapejit/async_kernel.hpp"
#include "shapejit/tensor_map.hpp"
#include "specs.hpp"
#include "variables.hpp"

namespace shapejit::python {
namespace {

template <class Number>
bool read_whole(nb::handle given, Number& number) {
  return nb::try_cast(given, number) && !PyFloat_Check(given.ptr());
}

Dim3 extent_of(nb::handle given, Subject subject) {
  std::array<unsigned, 3> sizes{1, 1, 1};
  bool valid = false;
  if (PyTuple_Check(given.ptr()) || PyList_Check(given.ptr())) {
    const nb::tuple items(given);
    valid = !items.empty() && items.size() <= sizes.size();
    for (std::size_t i = 0; valid && i < items.size(); ++i) valid = read_whole(items[i], sizes[i]);
  } else {
    valid = read_whole(given, sizes[0]);
  }
  if (!valid)
    subject.reject(std::string("is ") + nb::repr(given).c_str() + ", but must be a count, or a tuple of one to three");
  return {sizes[0], sizes[1], sizes[2]};
}

template <class Number>
Number count_of(nb::handle given, Subject subject) {
  Number count = 0;
  if (!read_whole(given, count) || std::cmp_less(count, 0))
    subject.reject(std::string("is ") + nb::repr(given).c_str() + ", but must be a count");
  return count;
}

// Those among a launch's arguments, wherever they stand: a launch that is wrong cannot be read by its parameters.
void refuse_groups_in(const nb::tuple& values) {
  std::set<Group*> groups;
  for (const nb::handle value : values) {
    Group* group = nullptr;
    if (nb::try_cast(nb::getattr(value, "_native", nb::none()), group) && group != nullptr &&
        groups.insert(group).second)
      refuse(*group);
  }
}

// Loaded on each device that it is launched on. The GIL guards the list of those.
class Template {
 public:
  Template(KernelSpec spec, Device home, std::optional<UntypedKernel> loaded = {})
      : spec_(std::move(spec)), home_(home) {
    if (loaded) loaded_.emplace_back(home, std::move(*loaded));
    for (const Parameter& type : on(home).parameters())
      parameters_.push_back({.type = type, .name = "argument " + std::to_string(parameters_.size() + 1)});
  }

  nb::object launch(const nb::tuple& values, nb::handle grid, nb::handle block, nb::handle shared_bytes,
                    nb::handle cluster, nb::handle dependent, nb::handle strided, nb::handle cooperative) {
    bool group_knows = false;
    try {
      Launch where{.grid = extent_of(grid, {name(), "grid"}),
                   .block = extent_of(block, {name(), "block"}),
                   .shared_bytes = count_of<std::size_t>(shared_bytes, {name(), "shared_bytes"}),
                   .cluster = extent_of(cluster, {name(), "cluster"}),
                   .dependent = static_cast<bool>(nb::bool_(dependent)),
                   .cooperative = static_cast<bool>(nb::bool_(cooperative))};
      refuse_fx_trace(name());
      KernelArguments arguments(name(), parameters_, values, static_cast<bool>(nb::bool_(strided)));
      if (arguments.operands().library() == nullptr) refuse_jit_trace(name());  // bare addresses may be tensors'
      refuse_tangents(name(), arguments);
      Group* group = arguments.group();
      const Device device = arguments.device().value_or(group != nullptr ? group->device() : home_);
      if (group != nullptr && group->device() != device)
        Subject{name(), "the group"}.reject("is on " + to_string(group->device()) + ", but the arrays are on " +
                                            to_string(device));
      const UntypedKernel& kernel = on(device);
      on_stream_of(arguments.operands(), device, [&](Engine& /*engine*/, Stream stream) {
        where.stream = stream;
        group_knows = true;
        group != nullptr ? group->launch(kernel, where, arguments.addresses()) : kernel(where, arguments.addresses());
      });
      tell_autograd(name(), arguments);
      return arguments.results();
    } catch (const std::exception&) {
      if (!group_knows) refuse_groups_in(values);
      throw;
    }
  }

  int occupancy(nb::handle threads, nb::handle shared_bytes) {
    return on(home_).occupancy(count_of<int>(threads, {name(), "threads"}),
                               count_of<std::size_t>(shared_bytes, {name(), "shared_bytes"}));
  }

  void write(const std::string& variable, nb::handle value, std::optional<int> device) {
    write_variable(name(), on(device ? Device::cuda(*device) : home_), variable, value);
  }

  nb::bytes read(const std::string& variable, std::optional<int> device) {
    return read_variable(on(device ? Device::cuda(*device) : home_), variable);
  }

  std::uintptr_t native_handle() { return reinterpret_cast<std::uintptr_t>(on(home_).native_handle()); }
  [[nodiscard]] std::string source() const { return specialised_source(spec_); }

 private:
  [[nodiscard]] const char* name() const { return (spec_.name.empty() ? spec_.entry : spec_.name).c_str(); }

  const UntypedKernel& on(Device device) {
    for (const auto& [where, kernel] : loaded_) {
      if (where == device) return kernel;
    }
    Engine& target = engine();
    return loaded_.emplace_back(device, without_gil([&] { return target.compile_untyped(spec_, device); })).second;
  }

  KernelSpec spec_;
  Device home_;
  std::vector<NamedParameter> parameters_;
  std::deque<std::pair<Device, UntypedKernel>> loaded_;
};

class PendingTemplate {
 public:
  PendingTemplate(KernelSpec spec, std::optional<int> device)
      : spec_(std::move(spec)),
        home_(device_or_current(device)),
        pending_(without_gil([&, &target = engine()] { return UntypedAsyncKernel(target, spec_, home_); })) {}

  [[nodiscard]] bool ready() const { return is_loaded_for(std::nullopt); }

  // Whether a launch with these arguments goes to the kernel.
  [[nodiscard]] bool serves(const nb::tuple& values) const {
    for (const nb::handle value : values) {
      if (const Library* library = library_of(value)) begin_call(*library);
    }
    return is_loaded_for(current_stream(home_));
  }

  [[nodiscard]] Template wait() const {
    return {spec_, home_, without_gil([&] { return pending_.wait(); })};
  }

 private:
  [[nodiscard]] bool is_loaded_for(std::optional<Stream> stream) const {
    return without_gil([&] { return pending_.ready(stream); });
  }

  KernelSpec spec_;
  Device home_;
  UntypedAsyncKernel pending_;
};

nb::bytes tensor_map_of(nb::handle array, const std::vector<std::int64_t>& box, std::uint8_t swizzle) {
  Operands operands("make_tensor_map");
  const Tensor tensor = operands.read(array, "array");
  Engine& target = engine();
  const TensorMap map =
      without_gil([&] { return make_tensor_map(target, tensor, Dims(box), static_cast<Swizzle>(swizzle)); });
  return nb::bytes(map.opaque.data(), map.opaque.size());
}

}  // namespace

void define_templates(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<WantedOutput>(module, "Output")
      .def("__init__", [](WantedOutput* self, const std::vector<std::int64_t>& sizes, const std::string& dtype) {
        new (self) WantedOutput{.dtype = parse_dtype(dtype), .sizes = Dims(sizes)};
      });
  nb::class_<Template>(module, "Template")
      .def(
          "__init__",
          [](Template* self, const KernelSpec& spec, std::optional<int> device) {
            new (self) Template(spec, device_or_current(device));
          },
          nb::arg(), any)
      .def("write", &Template::write, any, any, any)
      .def("read", &Template::read, any, any)
      .def("launch", &Template::launch, any, any, any, any, any, any, any, any)
      .def("occupancy", &Template::occupancy, any, any)
      .def_prop_ro("native_handle", &Template::native_handle)
      .def_prop_ro("source", &Template::source);
  nb::class_<PendingTemplate>(module, "PendingTemplate")
      .def(nb::init<KernelSpec, std::optional<int>>(), nb::arg(), any)
      .def("ready", &PendingTemplate::ready)
      .def("serves", &PendingTemplate::serves)
      .def("wait", &PendingTemplate::wait);
  module.def("make_tensor_map", &tensor_map_of, any, any, any);
  define_specs(module);
  define_tuning(module);
}

}  // namespace shapejit::python
