#include "engine/run.hpp"

#include "core/error.hpp"
#include "engine/state.hpp"

// The driver's launch empties the instruction caches, so what a warm call costs is mostly the code that it has to fetch
// again. Hence its functions are marked hot, which puts them side by side, and the rarer steps are not inlined.
namespace shapejit::detail {
namespace {

constexpr std::size_t kMaxArguments = 16;
constexpr std::int64_t kMaxBlocks = std::int64_t{1} << 20;  // keeps the kernels' 32-bit block arithmetic in range

template <class T>
T& field_of(void* frame, Field field) {
  return *reinterpret_cast<T*>(static_cast<char*>(frame) + field);
}

// Where a call's steps run.
struct Venue {
  Context& context;
  bool is_current;
  Membership* group;
};

[[gnu::noinline]] void launch_pieces(const KernelStep& step, const Function& function, const Launch& launch,
                                     void** arguments, abi::Message& message, Membership* group, const void* frame) {
  if (group == nullptr) reject("this plan exchanges data, so it needs a group");
  const std::int64_t piece = group->peers().slot_bytes / step.piece_unit * step.piece_unit;
  if (piece == 0) {
    reject("the group's heap is too small for this operator; make it with heap_bytes of at least {}",
           2 * step.piece_unit * group->size());
  }
  // An empty payload is exchanged too: that is how the ranks learn that they disagree about it.
  const std::int64_t total = step.payload->in(frame);
  do {
    message.bytes = static_cast<abi::u32>(std::min<std::int64_t>(total - message.first_byte, piece));
    group->exchange(function, launch, arguments, message, [&](int from, int to) {
      return step.crossing(frame, from, to, message.first_byte, message.first_byte + message.bytes);
    });
    message.first_byte += message.bytes;
  } while (message.first_byte < total);
}

[[gnu::hot]] void run_kernel(const KernelStep& step, const Function& function, const Venue& venue, const Call& call,
                             void* frame) {
  static constexpr abi::Peers<1> kAlone{};
  abi::Message message{.first_byte = 0, .bytes = 0, .signature = call.signature};
  std::array<void*, kMaxArguments> arguments;
  std::size_t count = 0;
  for (const Field field : step.arguments) arguments.at(count++) = &field_of<char>(frame, field);
  for (const std::int64_t& literal : step.literals) arguments.at(count++) = const_cast<std::int64_t*>(&literal);
  arguments.at(count++) =
      const_cast<void*>(venue.group != nullptr ? static_cast<const void*>(&venue.group->peers()) : &kAlone);
  arguments.at(count) = &message;

  const std::int64_t most = step.blocks_per_multiprocessor == 0
                                ? kMaxBlocks
                                : step.blocks_per_multiprocessor * venue.context.properties().info.multiprocessors;
  const std::int64_t blocks = std::min(step.blocks.in(frame), most);
  const Launch launch{.grid = static_cast<unsigned>(std::max<std::int64_t>(blocks, 1)),
                      .block = step.threads,
                      .shared_bytes = step.shared_bytes,
                      .dependent = true,
                      .stream = call.stream};
  if (step.payload) return launch_pieces(step, function, launch, arguments.data(), message, venue.group, frame);
  if (blocks == 0) return;
  venue.is_current ? function.launch_in_current_context(launch, arguments.data())
                   : function.launch(launch, arguments.data());
}

[[gnu::noinline]] void run_matmul(const MatmulStep& step, Context& context, Stream stream, void* frame) {
  const auto padded = [unit = step.size_unit](std::int64_t size) { return (size + unit - 1) / unit * unit; };
  const auto matrix = [&](Field field) {
    const auto& view = field_of<abi::View>(frame, field);
    return Matrix{.data = view.data,
                  .rows = field == step.weight ? padded(view.size[0]) : view.size[0],
                  .columns = padded(view.size[1] * view.size[2]),
                  .row_stride = view.stride[0],
                  .column_stride = view.stride[2]};
  };
  context.matmul({.dtype = step.dtype,
                  .out = matrix(step.out),
                  .x = matrix(step.x),
                  .weight = matrix(step.weight),
                  .bias = step.bias ? matrix(*step.bias).data : nullptr,
                  .workspace = field_of<void*>(frame, step.workspace),
                  .workspace_bytes = step.workspace_bytes},
                 stream);
}

[[gnu::hot]] void run_steps(const ReadyPlan& ready, std::size_t begin, std::size_t end, const Venue& venue,
                            const Call& call, void* frame) {
  for (std::size_t i = begin; i < end; ++i) {
    if (const auto* kernel = std::get_if<KernelStep>(&ready.plan.steps[i])) {
      run_kernel(*kernel, *ready.functions[i], venue, call, frame);
    } else {
      run_matmul(std::get<MatmulStep>(ready.plan.steps[i]), venue.context, call.stream, frame);
    }
  }
}

[[gnu::noinline]] Memory allocate_workspace(const EngineState& engine, Context& context, const Call& call,
                                            const Plan& plan, void* frame) {
  const auto bytes = static_cast<std::size_t>(workspace_bytes(plan, frame));
  if (bytes == 0) return nullptr;
  const Allocator& allocator = engine.options().allocator;
  Memory workspace =
      allocator ? allocator(bytes, call.device, call.stream) : context.allocate_workspace(bytes, call.stream);
  if (!workspace || reinterpret_cast<std::uintptr_t>(workspace.get()) % 16 != 0) {
    fail(ErrorKind::device, "Options::allocator gave null or misaligned memory for {} bytes of workspace", bytes);
  }
  assign_workspace(plan, frame, workspace.get());
  return workspace;
}

}  // namespace

std::uint32_t signature_of(std::string_view op, std::initializer_list<std::int64_t> agreed) {
  const std::string_view values(reinterpret_cast<const char*>(agreed.begin()), agreed.size() * sizeof(std::int64_t));
  return static_cast<std::uint32_t>(hash64(op) ^ hash64(values)) | 1U << 31;  // small values are the group's own
}

void await_verdict(Engine& engine, Device device, Stream stream) {
  Site& site = engine.state().site(device);
  if (site.context()->capturing(stream)) return;
  const nvtx::Range range("check");
  site.wait_for(stream);
  site.statuses().check_own(stream);
}

[[gnu::hot]] void run_erased(Engine& engine, const Call& call, const ProblemRef& problem, void* frame) {
  EngineState& state = engine.state();
  Site* const current = state.current_site(call.device);
  Site& site = current != nullptr ? *current : state.site(call.device);
  Context& context = *site.context();
  Membership* group = call.group != nullptr ? call.group->state().membership.get() : nullptr;
  if (group != nullptr) {
    group->check();
    const Properties& made_in = group->context().properties();
    if (made_in.info.device != call.device || made_in.context_id != context.properties().context_id) {
      reject("the tensors are on {}, but the group was made on {} or in another context; make one for this device",
             to_string(call.device), to_string(made_in.info.device));
    }
  }

  site.statuses().check_earlier_calls(call.stream);

  const ReadSection reading;
  const ReadyPlan& ready = site.plans().plan_for(problem, call.stream, reading);
  const Plan& plan = ready.plan;
  if (plan.generic) state.generic_launches.fetch_add(1, std::memory_order_relaxed);
  if (plan.reporting)
    field_of<abi::StatusRef>(frame, plan.reporting->status) =
        site.statuses().for_launch(call.stream, plan.reporting->describe);
  const Memory workspace = plan.scratch.empty() ? nullptr : allocate_workspace(state, context, call, plan, frame);
  const Venue venue{.context = context, .is_current = current != nullptr, .group = group};
  if (!plan.repeat) return run_steps(ready, 0, plan.steps.size(), venue, call, frame);
  run_steps(ready, 0, plan.repeat->begin, venue, call, frame);
  for (std::int64_t round = 0, rounds = plan.repeat->rounds.in(frame); round < rounds; ++round) {
    field_of<std::int64_t>(frame, plan.repeat->round) = round;
    run_steps(ready, plan.repeat->begin, plan.repeat->end, venue, call, frame);
  }
  run_steps(ready, plan.repeat->end, plan.steps.size(), venue, call, frame);
}

}  // namespace shapejit::detail
