#include "core/numbers.hpp"
#include "ops/hyena_conv/whole_sequences.hpp"

namespace shapejit::detail::hyena {

Plan cufft_plan(const Problem& problem) {
  const FieldOf<PaddedPass> pass = &LaunchArgs::library;
  const auto padded = pass / &PaddedPass::padded;
  const auto sequences = pass / &PaddedPass::sequences;
  const auto signal_rows = pass / &PaddedPass::signal_rows, filter_rows = pass / &PaddedPass::filter_rows;
  const auto signals = padded / &Padded::signals, filters = padded / &Padded::filters;
  const auto workspace = pass / &PaddedPass::workspace;
  const std::int64_t size = padded_size(problem);
  const SizeExpr row_bytes{.factor =
                               static_cast<std::int64_t>(padded_pitch(static_cast<abi::u64>(size)) * sizeof(float))};

  Plan plan{.name = "cufft"};
  const SequenceInputs inputs = gather_sequences(problem, plan);
  plan.scratch.push_back({signals, row_bytes.times(signal_rows)});
  plan.scratch.push_back({filters, row_bytes.times(filter_rows)});
  plan.scratch.push_back({workspace, row_bytes.times(signal_rows)});
  const auto add_kernel = [&](const char* file, std::vector<Constant> constants, CountField rows, std::int64_t places,
                              std::vector<Field> arguments) {
    arguments.insert(arguments.end(), {sequences, &LaunchArgs::filters});
    plan.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec(file, std::move(constants)),
                              .blocks = SizeExpr{.factor = ceil_div(places, kPaddedPlaces)}.times(rows),
                              .threads = kPaddedThreads,
                              .arguments = std::move(arguments)}));
  };
  const auto add_transform = [&](PointerField data, CountField rows, bool inverse) {
    plan.steps.emplace_back(TransformStep{.size = size,
                                          .most_rows = most_padded_rows(problem),
                                          .inverse = inverse,
                                          .rows = rows,
                                          .data = data,
                                          .workspace = workspace});
  };

  const std::size_t begin = plan.steps.size();
  add_kernel("hyena_conv/pad",
             {{"T", whole_type(problem)}, {"H", problem.filter_dtype}, {"kFactor", inputs.has_factor}},
             pass / &PaddedPass::rows, size, {padded, inputs.signal, inputs.factor});
  add_transform(filters, filter_rows, false);
  add_transform(signals, signal_rows, false);
  add_kernel("hyena_conv/weigh", {}, signal_rows, size / 2 + 1, {padded});
  add_transform(signals, signal_rows, true);
  add_kernel("hyena_conv/crop", {{"T", whole_type(problem)}, {"kGate", inputs.has_gate}}, signal_rows, size,
             {&LaunchArgs::whole, padded, inputs.gate});
  plan.repeats.push_back({.steps = {.begin = begin, .end = plan.steps.size()},
                          .rounds = in_field(pass / &PaddedPass::rounds),
                          .round = sequences / &Sequences::round});
  deliver_sequences(problem, plan);
  return plan;
}

}  // namespace shapejit::detail::hyena
