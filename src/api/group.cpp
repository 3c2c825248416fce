#include "shapejit/group.hpp"

#include "core/error.hpp"
#include "core/log.hpp"
#include "device/cuda/context.hpp"
#include "engine/engine_state.hpp"
#include "peer/collective.hpp"
#include "plan/built_in.hpp"

namespace shapejit {
namespace detail {
namespace {

void check_size(std::int64_t size) {
  if (size < 1 || size > abi::kMaxRanks)
    reject("Group: the size is {}, but must be from 1 to {}", size, abi::kMaxRanks);
}

// A bundle need not hold it, and the group works without.
std::shared_ptr<const Function> refusal_if_available(Loader& loader, int ranks) {
  try {
    return loader.load(loader.program_of(refusal_spec(ranks)));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable) throw;
    log_info(error.what());
    return nullptr;
  }
}

// `find_context` may fail on one rank alone, so it runs inside a round.
std::shared_ptr<GroupRank> join_group(const Engine& engine, const std::function<ContextState&()>& find_context,
                                      const Collective& collective, GroupOptions options) {
  ContextState* in_context = nullptr;
  GroupKernels kernels{
      .load_relay = [&] { return in_context->loader().load(in_context->loader().program_of(relay_spec())); }};
  collective.all_do([&] {
    in_context = &find_context();
    Loader& loader = in_context->loader();
    loader.resources().trace.add_group(collective.size());
    kernels.barrier = loader.load(loader.program_of(barrier_spec(collective.size())));
    if (options.shared_bytes != 0 && collective.size() > 1)
      kernels.refusal = refusal_if_available(loader, collective.size());
  });
  if (!options.timeout) options.timeout = engine.options().timeout;
  if (!options.transport) options.transport = engine.options().transport;
  auto rank =
      std::make_shared<GroupRank>(in_context->context(), collective, options, kernels, engine.options().interrupted);
  in_context->add_group(rank);
  return rank;
}

}  // namespace
}  // namespace detail

Group::Group(Engine& engine, int rank, int size, const AllGather& all_gather, const GroupOptions& options) {
  detail::check_size(size);
  if (rank < 0 || rank >= size) detail::reject("Group: the rank is {}, but must be from 0 to {}", rank, size - 1);
  if (!all_gather) detail::reject("Group: all_gather is empty; pass the host's collective");
  const auto find_context = [&]() -> detail::ContextState& { return engine.state().context_state(options.device); };
  state_ = detail::join_group(engine, find_context, {rank, size, all_gather}, options);
}

Group Group::from_nccl(Engine& engine, ncclComm* communicator, GroupOptions options) {
  if (communicator == nullptr) detail::reject("Group::from_nccl: the communicator is null");
  if (engine.state().emulates())
    detail::reject("Group::from_nccl: an NCCL communicator lives on a GPU; in the emulator, pass an all-gather");
  const detail::cuda::Borrowed borrowed(communicator);
  const Device device = Device::cuda(borrowed.device);
  if (options.device.value_or(device) != device) {
    detail::reject("Group::from_nccl: the device is {}, but the communicator is on {}", to_string(*options.device),
                   to_string(device));
  }
  options.device = device;
  return {engine, borrowed.rank, borrowed.size, borrowed.all_gather(engine.state().context_state(device).context()),
          options};
}

std::vector<Group> Group::threads(Engine& engine, std::span<const Device> devices, const GroupOptions& options) {
  detail::check_size(std::ssize(devices));
  const int size = static_cast<int>(devices.size());
  // Looked up here, so that the ranks get the caller's context.
  std::vector<detail::ContextState*> contexts;
  for (const Device device : devices) contexts.push_back(&engine.state().context_state(device));
  std::vector<Group> groups(devices.size(), Group(nullptr));
  // Setting up may compile, which the timeout for calls need not allow for.
  constexpr std::chrono::minutes kLongestSetUp{10};
  detail::run_as_ranks(size, kLongestSetUp, [&](int rank, const AllGather& all_gather) {
    const auto index = static_cast<std::size_t>(rank);
    groups[index].state_ = detail::join_group(
        engine, [&]() -> detail::ContextState& { return *contexts[index]; }, {rank, size, all_gather}, options);
  });
  return groups;
}

std::vector<Group> Group::threads(Engine& engine, int size, const GroupOptions& options) {
  detail::check_size(size);
  return threads(
      engine, std::vector(static_cast<std::size_t>(size), options.device ? *options.device : engine.current_device()),
      options);
}

int Group::rank() const { return state_->rank(); }
int Group::size() const { return state_->size(); }
Device Group::device() const { return state_->context().properties().info.device; }
Sharing Group::sharing() const { return state_->links().sharing; }
Transport Group::transport() const { return state_->links().transport; }
const std::string& Group::transport_reason() const { return state_->links().reason; }
Peers Group::peers() const { return {state_->table(rank())}; }
unsigned Group::max_blocks() const { return state_->team_blocks(); }
void* Group::shared(int rank) const { return state_->shared(rank); }
void Group::check() const { state_->check(); }
bool Group::failed() const { return state_->failed(); }

void Group::barrier(Stream stream) { state_->barrier(stream); }

void Group::launch_in_step(const Launch& where, const std::function<void()>& queue) {
  // Nothing runs, so a rank that does launch must not pair up with this one's next launch.
  if (where.grid.count() == 0) return refuse(where.stream);
  state_->launch_team(where, queue);
}

void Group::refuse(Stream stream) noexcept { state_->refuse(stream); }

}  // namespace shapejit
