#include "ops/hyena_conv/whole_sequences.hpp"

namespace shapejit::detail::hyena {
namespace {

constexpr auto kWhole = &LaunchArgs::whole;
constexpr auto kExtent = &LaunchArgs::extent;

// Tiles go to the rank that convolves their channels, and back to the one that holds their samples.
enum class Towards : std::uint8_t { owner, holder };

void add_trade(const Problem& problem, Plan& plan, Towards towards, std::vector<Field> arguments) {
  const DType dtype = whole_type(problem);
  const bool returns = towards == Towards::holder;
  std::vector<Constant> constants{{"T", problem.dtype},
                                  {"kRanks", int{problem.ranks}},
                                  access_constant("kAccess", problem.quads ? kTimePacks : kForwards, plan)};
  if (returns) constants.push_back({"kOutAligned", problem.out == kChannelPacks && !plan.generic});
  constexpr auto kTiles = &LaunchArgs::traded_tiles;
  const std::int64_t tile_bytes = kTileElements * size_of(dtype);
  const auto traffic = [returns, tile_bytes, ranks = problem.ranks](const void* args, int from, int to,
                                                                    std::int64_t begin, std::int64_t end) {
    const Traded traded = traded_of(static_cast<const LaunchArgs*>(args)->extent, ranks);
    const auto before = [&](std::int64_t byte) {
      return quads_before(traded, static_cast<abi::u32>(returns ? from : to), static_cast<abi::u32>(byte / tile_bytes));
    };
    return static_cast<std::int64_t>(before(end) - before(begin)) * 4 * (tile_bytes / kTileElements);
  };
  plan.steps.emplace_back(dependent_and_capped(
      {.spec = built_in_spec(returns ? "hyena_conv/collect" : "hyena_conv/scatter", std::move(constants)),
       .blocks = SizeExpr{.factor = problem.ranks}.times(kTiles, abi::kPartBytes / tile_bytes),
       .threads = 32 * kTradeWarps,
       .shared_bytes = returns ? stage_bytes(problem.dtype, kTradeWarps) : 0,
       .arguments = std::move(arguments),
       .payload = SizeExpr{.factor = tile_bytes}.times(kTiles),
       .pipelined = true,
       .piece_unit = tile_bytes,
       .traffic = traffic}));
}

bool copies(const Problem& problem, const Plan& plan) { return problem.apart && !plan.generic; }

bool copies_gate(const Problem& problem, const Plan& plan) { return copies(problem, plan) && problem.x1 != kTimePacks; }

Field gate_of(const Problem& problem, const Plan& plan) {
  return copies_gate(problem, plan) ? &LaunchArgs::x1_copy : &LaunchArgs::x1;
}

// Alone, a rank convolves the copy of x2 in place, and multiplies it by v at once unless that may overflow.
SequenceInputs add_copies(const Problem& problem, Plan& plan) {
  const bool alone = problem.ranks == 1;
  const bool only_gate = problem.x2 == kTimePacks && problem.v == kTimePacks;
  const auto signal_copy = alone ? kWhole : &LaunchArgs::x2_copy;
  const SequenceInputs inputs{.gate = gate_of(problem, plan),
                              .signal = only_gate ? &LaunchArgs::x2 : signal_copy,
                              .factor = only_gate ? &LaunchArgs::v : &LaunchArgs::v_copy,
                              .has_gate = true,
                              .has_factor = only_gate || !alone || problem.dtype == DType::f16};
  const auto reserve = [&](Rows LaunchArgs::* copy) {
    plan.scratch.push_back({field(copy) / &Rows::data, in_field(&LaunchArgs::copy_bytes)});
  };
  if (copies_gate(problem, plan)) reserve(&LaunchArgs::x1_copy);
  if (!only_gate && !alone) reserve(&LaunchArgs::x2_copy);
  if (!only_gate && inputs.has_factor) reserve(&LaunchArgs::v_copy);
  plan.steps.emplace_back(
      KernelStep{.spec = built_in_spec("hyena_conv/lay_out", {{"T", problem.dtype},
                                                              {"kX1Access", int{problem.x1}},
                                                              {"kX2Access", int{problem.x2}},
                                                              {"kVAccess", int{problem.v}},
                                                              {"kGate", copies_gate(problem, plan)},
                                                              {"kSignal", !only_gate},
                                                              {"kMultiply", !inputs.has_factor},
                                                              {"kAligned", alone || problem.quads}}),
                 .blocks = in_field(&LaunchArgs::tiles, kTileWarps),
                 .threads = 32 * kTileWarps,
                 .shared_bytes = hand_over_bytes(problem.dtype, signal_quads(0)),
                 .arguments = {&LaunchArgs::x1_copy, inputs.signal, inputs.factor, &LaunchArgs::x1, &LaunchArgs::x2,
                               &LaunchArgs::v, kExtent},
                 .dependent = true});
  return inputs;
}

}  // namespace

SequenceInputs gather_sequences(const Problem& problem, Plan& plan) {
  plan.scratch.push_back({field(kWhole) / &Rows::data, in_field(&LaunchArgs::whole_bytes)});
  const SequenceInputs own = copies(problem, plan)
                                 ? add_copies(problem, plan)
                                 : SequenceInputs{&LaunchArgs::x1, &LaunchArgs::x2, &LaunchArgs::v, true, true};
  if (problem.ranks == 1) return own;
  add_trade(problem, plan, Towards::owner, {kWhole, own.signal, own.factor, kExtent});
  return {kWhole, kWhole, kWhole, false, false};
}

void deliver_sequences(const Problem& problem, Plan& plan) {
  if (problem.ranks > 1)
    return add_trade(problem, plan, Towards::holder, {&LaunchArgs::out, kWhole, gate_of(problem, plan), kExtent});
  plan.steps.emplace_back(dependent_and_capped(
      {.spec = built_in_spec("hyena_conv/transpose",
                             {{"T", problem.dtype}, access_constant("kOutAccess", problem.out, plan)}),
       .blocks = in_field(&LaunchArgs::tiles, kTileWarps),
       .threads = 32 * kTileWarps,
       .shared_bytes = stage_bytes(problem.dtype, kTileWarps),
       .arguments = {&LaunchArgs::out, kWhole, kExtent}}));
}

}  // namespace shapejit::detail::hyena
