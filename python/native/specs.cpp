#include "specs.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.hpp"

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
    default: return parse_type(nb::cast<std::string>(value));
  }
}

void make_spec(KernelSpec* self, std::string source, std::string entry, const std::vector<GivenConstant>& constants,
               std::string name, std::map<std::string, std::string> headers, const nb::list& include_paths,
               std::vector<std::string> options, bool arch_specific) {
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
  new (self) KernelSpec(std::move(spec));
}

// The fields of shapejit.Build.
nb::tuple build_spec(const KernelSpec& spec, const std::string& arch) {
  constexpr std::array kOrigins{"compiled", "disk", "bundle"};
  Engine& target = engine();
  const KernelRecord record = without_gil([&] { return target.build(spec, arch); });
  const Usage usage = without_gil([&] { return target.usage(spec, arch); });
  const nb::object path = nb::steal(PyUnicode_DecodeFSDefault(record.path.c_str()));
  return nb::make_tuple(record.name, record.arch, record.key, path,
                        kOrigins.at(static_cast<std::size_t>(record.origin)), record.bytes, record.milliseconds,
                        usage.registers, usage.shared_bytes, usage.local_bytes, usage.spill_store_bytes,
                        usage.spill_load_bytes);
}

}  // namespace

Device device_or_current(std::optional<int> index) {
  const Engine& target = engine();
  return index ? Device::cuda(*index) : without_gil([&] { return target.current_device(); });
}

void define_specs(nb::module_& module) {
  nb::class_<KernelSpec>(module, "Spec").def("__init__", &make_spec).def("build", &build_spec);
}

}  // namespace shapejit::python
