// Users' own templates. shapejit/_templates.py has checked the types of what they are compiled from.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <set>

#include "binding.hpp"
#include "kernel_arguments.hpp"

namespace shapejit::python {
namespace {

// A name, the letter that the struct module has for its C++ type or else "T", and the number or the type's name.
using GivenConstant = std::tuple<std::string, char, nb::object>;

Constant::Value constant_value(char letter, nb::handle value) {
  switch (letter) {
    case '?': return nb::cast<bool>(value);
    case 'i': return nb::cast<int>(value);
    case 'I': return nb::cast<unsigned>(value);
    case 'q': return nb::cast<long long>(value);
    case 'Q': return nb::cast<unsigned long long>(value);
    case 'f': return static_cast<float>(nb::cast<double>(value));
    case 'd': return nb::cast<double>(value);
    default: return parse_dtype(nb::cast<std::string>(value));
  }
}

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
  Template(KernelSpec spec, Device home) : spec_(std::move(spec)), home_(home) {
    for (const Parameter& type : on(home).parameters())
      parameters_.push_back({.type = type, .name = "argument " + std::to_string(parameters_.size() + 1)});
  }

  nb::object launch(const nb::tuple& values, nb::handle grid, nb::handle block, nb::handle shared_bytes,
                    nb::handle cluster, nb::handle dependent, nb::handle strided) {
    bool group_knows = false;
    try {
      Launch where{.grid = extent_of(grid, {name(), "grid"}),
                   .block = extent_of(block, {name(), "block"}),
                   .shared_bytes = count_of<std::size_t>(shared_bytes, {name(), "shared_bytes"}),
                   .cluster = extent_of(cluster, {name(), "cluster"}),
                   .dependent = static_cast<bool>(nb::bool_(dependent))};
      refuse_fx_trace(name());
      KernelArguments arguments(name(), parameters_, values, static_cast<bool>(nb::bool_(strided)));
      if (arguments.operands().library() == nullptr) refuse_jit_trace(name());  // bare addresses may be tensors'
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

Template compile_template(std::string source, std::string entry, const std::vector<GivenConstant>& constants,
                          std::string name, std::map<std::string, std::string> headers, const nb::list& include_paths,
                          std::vector<std::string> options, bool arch_specific, std::optional<int> device) {
  KernelSpec spec{.source = std::move(source),
                  .entry = std::move(entry),
                  .name = std::move(name),
                  .headers = std::move(headers),
                  .include_paths = {},
                  .options = std::move(options),
                  .arch_specific = arch_specific};
  for (const nb::handle path : include_paths) {
    const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
    spec.include_paths.emplace_back(bytes.c_str(), bytes.size());
  }
  for (const auto& [constant, letter, value] : constants)
    spec.constants.push_back({constant, constant_value(letter, value)});
  const Engine& target = engine();
  return {std::move(spec), device ? Device::cuda(*device) : without_gil([&] { return target.current_device(); })};
}

}  // namespace

void define_templates(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<WantedOutput>(module, "Output")
      .def("__init__", [](WantedOutput* self, const std::vector<std::int64_t>& sizes, const std::string& dtype) {
        new (self) WantedOutput{.dtype = parse_dtype(dtype), .sizes = Dims(sizes)};
      });
  nb::class_<Template>(module, "Template")
      .def("launch", &Template::launch, any, any, any, any, any, any, any)
      .def("occupancy", &Template::occupancy, any, any)
      .def_prop_ro("native_handle", &Template::native_handle)
      .def_prop_ro("source", &Template::source);
  module.def("compile", &compile_template, any, any, any, any, any, any, any, any, any);
}

}  // namespace shapejit::python
