#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <cstring>

#include "binding.hpp"

namespace shapejit::python {
namespace {

GroupOptions group_options(std::optional<int> device, std::optional<std::size_t> heap_bytes,
                           std::optional<double> timeout, const std::optional<std::string>& transport,
                           std::size_t shared_bytes) {
  GroupOptions options{.shared_bytes = shared_bytes};
  if (device) options.device = Device::cuda(*device);
  if (heap_bytes) options.heap_bytes = *heap_bytes;
  if (timeout) options.timeout = Seconds(*timeout);
  for (const Transport each : {Transport::automatic, Transport::ipc, Transport::nccl}) {
    if (transport == to_string(each)) options.transport = each;
  }
  if (transport && !options.transport)
    throw Error(ErrorKind::argument, "Group: transport is '" + *transport + "'; use auto, ipc or nccl");
  return options;
}

// A group's end waits for its kernels, and for NCCL.
std::shared_ptr<Group> for_python(Group group) {
  return {new Group(std::move(group)), [](const Group* ended) {
            const WithoutGil released;
            delete ended;
          }};
}

std::shared_ptr<Group> join(int rank, int size, const nb::callable& all_gather, const GroupOptions& options) {
  const AllGather collective = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    const WithGil held;
    const auto gathered = nb::cast<nb::bytes>(all_gather(nb::bytes(mine.data(), mine.size())));
    if (gathered.size() != all.size())
      throw Error(ErrorKind::peer,
                  "Group: another rank is in a different collective, or has another version of shapejit");
    std::memcpy(all.data(), gathered.data(), all.size());
  };
  Engine& target = engine();
  return for_python(without_gil([&] { return Group(target, rank, size, collective, options); }));
}

}  // namespace

void refuse(Group& group) {
  const Stream stream = current_stream(group.device());
  without_gil([&] { group.refuse(stream); });
}

void define_group(nb::module_& module) {
  nb::class_<GroupOptions>(module, "GroupOptions")
      .def(nb::new_(&group_options), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg());
  nb::class_<Group>(module, "Group")
      .def_static("join", &join)
      .def_static("from_nccl",
                  [](std::uintptr_t communicator, const GroupOptions& options) {
                    Engine& target = engine();
                    return for_python(without_gil(
                        [&] { return Group::from_nccl(target, std::bit_cast<ncclComm*>(communicator), options); }));
                  })
      .def_static("threads",
                  [](int size, const GroupOptions& options) {
                    std::vector<Group> made = without_gil([&] { return Group::threads(engine(), size, options); });
                    std::vector<std::shared_ptr<Group>> groups;
                    groups.reserve(made.size());
                    for (Group& group : made) groups.push_back(for_python(std::move(group)));
                    return groups;
                  })
      .def_prop_ro("rank", &Group::rank)
      .def_prop_ro("size", &Group::size)
      .def_prop_ro("transport", [](const Group& group) { return to_string(group.transport()); })
      .def_prop_ro("transport_reason", &Group::transport_reason)
      .def_prop_ro("max_blocks", &Group::max_blocks)
      .def_prop_ro("failed", &Group::failed)
      .def("refuse", &refuse)
      .def("barrier", [](Group& group) {
        read_for(&group, [] {
          refuse_jit_trace("Group.barrier");
          refuse_fx_trace("Group.barrier");
        });
        const Stream stream = current_stream(group.device());
        without_gil([&] { group.barrier(stream); });
      });
}

}  // namespace shapejit::python
