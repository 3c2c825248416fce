#include "engine/bound_plan.hpp"

#include <cstring>

#include "core/error.hpp"

// The driver's launch empties the instruction caches, so what a warm call costs is mostly the code that it has to fetch
// again. Hence its functions are marked hot, which puts them side by side, and the rarer steps are not inlined.

namespace shapejit::detail {
namespace {

unsigned blocks_to_launch(const KernelStep& step, const void* args, const DeviceInfo& device) {
  std::int64_t blocks = step.blocks.in(args);
  if (step.most_blocks != 0) blocks = std::min(blocks, step.most_blocks);
  if (step.blocks_per_multiprocessor != 0)
    blocks = std::min<std::int64_t>(blocks, step.blocks_per_multiprocessor * device.multiprocessors);
  if (blocks > INT32_MAX) reject("this call needs a grid of {} blocks, but a launch takes {}", blocks, INT32_MAX);
  return static_cast<unsigned>(step.payload ? std::max<std::int64_t>(blocks, 1) : blocks);
}

void run_matmul(const MatmulStep& step, void* args, const RunTarget& target) {
  const auto padded = [unit = step.size_unit](std::int64_t size) { return (size + unit - 1) / unit * unit; };
  const auto matrix = [&](Field field) {
    const auto& view = field.in<abi::View>(args);
    return Matrix{.data = view.data,
                  .rows = field.offset == step.weight.offset ? padded(view.size[0]) : view.size[0],
                  .columns = padded(view.size[1] * view.size[2]),
                  .row_stride = view.stride[0],
                  .column_stride = view.stride[2]};
  };
  target.state.context()->matmul({.dtype = step.dtype,
                                  .out = matrix(step.out),
                                  .x = matrix(step.x),
                                  .weight = matrix(step.weight),
                                  .bias = step.bias ? matrix(*step.bias).data : nullptr,
                                  .workspace = step.workspace.in<void*>(args),
                                  .workspace_bytes = step.workspace_bytes},
                                 target.stream);
}

void run_transform(const TransformStep& step, void* args, const RunTarget& target) {
  const std::int64_t rows = step.rows.in<std::int64_t>(args);
  target.state.context()->transform(
      {.size = step.size,
       .rows = rows,
       .inverse = step.inverse,
       .data = step.data.in<void*>(args),
       .workspace = step.workspace.in<void*>(args),
       .workspace_bytes = static_cast<std::size_t>(rows * (step.size + 2)) * sizeof(float)},
      target.stream);
}

}  // namespace

void BoundPlan::bind(const ReadyPlan& ready, void* args, std::int64_t reserved, const RunTarget& target) {
  static constexpr abi::Peers<1> kAlone{};
  const void* peers = target.group != nullptr ? static_cast<const void*>(&target.group->peers()) : &kAlone;
  const Plan& plan = ready.plan;
  ready_ = nullptr;
  args_ = args;
  steps_.clear();
  arguments_.clear();
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    BoundStep& bound =
        steps_.emplace_back(&plan.steps[i], ready.functions[i].get(), Launch(), arguments_.size(), false);
    const auto* kernel = std::get_if<KernelStep>(bound.step);
    if (kernel == nullptr) continue;
    if (kernel->custom) {
      bind_custom(*kernel->custom, UntypedKernel(LoadedKernel(ready.functions[i])).parameters(), target);
      continue;
    }
    bound.launch = {.grid = blocks_to_launch(*kernel, args, target.state.context()->properties().info),
                    .block = kernel->block_threads(),
                    .shared_bytes = kernel->shared_bytes,
                    .dependent = kernel->dependent};
    bound.is_plain = !kernel->payload && bound.launch.grid.x != 0;
    for (const Field& field : kernel->arguments) arguments_.push_back(&field.in<char>(args));
    for (const std::int64_t& literal : kernel->literals) arguments_.push_back(const_cast<std::int64_t*>(&literal));
    arguments_.insert(arguments_.end(), {const_cast<void*>(peers), &flow_});
  }
  workspace_bytes_ = lay_out_scratch(plan, args, reserved, scratch_offsets_);
  has_extras_ = plan.generic || !plan.reporting.empty() || !plan.repeats.empty();
  ready_ = &ready;
}

void BoundPlan::bind_custom(const CustomLaunch& custom, std::span<const Parameter> parameters,
                            const RunTarget& target) {
  BoundStep& bound = steps_.back();
  for (const std::size_t offset : custom.argument_offsets(args_, parameters))
    arguments_.push_back(static_cast<char*>(args_) + offset);
  bound.launch = custom.geometry(args_);
  bound.is_plain = !custom.takes_peers && bound.launch.grid.count() != 0;
  if (!custom.takes_peers) return;
  if (target.group == nullptr) reject("this operator's kernel takes Peers, so it needs a group");
  if (bound.launch.grid.count() > target.group->team_blocks()) {
    reject("the grid has {} blocks, but only {} can wait for their peers at once; use min(..., max_blocks)",
           bound.launch.grid.count(), target.group->team_blocks());
  }
}

Memory BoundPlan::allocate(const RunTarget& target) const {
  const auto bytes = static_cast<std::size_t>(workspace_bytes_);
  const Allocator& allocator = target.state.loader().resources().options.allocator;
  Memory workspace = allocator ? allocator(bytes, target.state.device(), target.stream)
                               : target.state.context()->allocate_workspace(bytes, target.stream);
  if (!workspace || reinterpret_cast<std::uintptr_t>(workspace.get()) % 16 != 0)
    fail(ErrorKind::device, "Options::allocator gave null or misaligned memory for {} bytes of workspace", bytes);
  for (std::size_t i = 0; i < scratch_offsets_.size(); ++i) {
    const char* start = static_cast<char*>(workspace.get()) + scratch_offsets_[i];
    std::memcpy(&ready_->plan.scratch[i].pointer.in<char>(args_), static_cast<const void*>(&start), sizeof(start));
  }
  return workspace;
}

[[gnu::hot]] inline void BoundPlan::run_steps(std::size_t begin, std::size_t end, const RunTarget& target) {
  for (BoundStep& bound : std::span(steps_).subspan(begin, end - begin)) {
    bound.launch.stream = target.stream;
    if (bound.is_plain && target.is_direct) [[likely]] {
      bound.function->launch_directly(bound.launch, &arguments_[bound.first_argument]);
    } else {
      run_special(bound, target);
    }
  }
}

[[gnu::hot]] void BoundPlan::run(const RunTarget& target) {
  has_extras_ ? run_with_extras(target) : run_steps(0, steps_.size(), target);
}

[[gnu::hot, gnu::noinline]] void BoundPlan::run_with_extras(const RunTarget& target) {
  const Plan& plan = ready_->plan;
  if (plan.generic) target.state.loader().resources().generic_launches.fetch_add(1, std::memory_order_relaxed);
  for (const Reporting& each : plan.reporting) {
    const bool captured = !target.is_direct && target.state.context()->capturing(target.stream);
    Field(each.status).in<abi::StatusRef>(args_) =
        target.state.statuses().for_launch(target.stream, captured, each.describe);
  }
  std::size_t next = 0;
  for (const Repeat& repeat : plan.repeats) {
    run_steps(next, repeat.steps.begin, target);
    for (std::int64_t round = 0, rounds = repeat.rounds.in(args_); round < rounds; ++round) {
      std::memcpy(&repeat.round.in<char>(args_), &round, sizeof(round));
      run_steps(repeat.steps.begin, repeat.steps.end, target);
    }
    next = repeat.steps.end;
  }
  run_steps(next, steps_.size(), target);
}

[[gnu::noinline]] void BoundPlan::run_special(const BoundStep& bound, const RunTarget& target) {
  if (bound.is_plain) return bound.function->launch(bound.launch, &arguments_[bound.first_argument]);
  if (const auto* matmul = std::get_if<MatmulStep>(bound.step)) return run_matmul(*matmul, args_, target);
  if (const auto* transform = std::get_if<TransformStep>(bound.step)) return run_transform(*transform, args_, target);
  const auto& kernel = std::get<KernelStep>(*bound.step);
  if (kernel.payload) return exchange(kernel, bound, target);
  if (!kernel.custom || bound.launch.grid.count() == 0) return;
  target.group->launch_team(bound.launch,
                            [&] { bound.function->launch(bound.launch, &arguments_[bound.first_argument]); });
}

void BoundPlan::exchange(const KernelStep& step, const BoundStep& bound, const RunTarget& target) {
  if (target.group == nullptr) reject("this plan exchanges data, so it needs a group");
  const Payload payload{.bytes = step.payload->in(args_),
                        .unit = step.piece_unit,
                        .pipelined = step.pipelined,
                        .signature = target.agreement};
  const auto crossing = [&](int from, int to) {
    return step.crossing(args_, from, to, flow_.first_byte, flow_.first_byte + flow_.bytes);
  };
  target.group->exchange(*bound.function, bound.launch, &arguments_[bound.first_argument], flow_, payload, crossing);
}

}  // namespace shapejit::detail
