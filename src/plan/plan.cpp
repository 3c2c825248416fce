#include "plan/plan.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/numbers.hpp"

namespace shapejit::detail {
namespace {

std::int64_t bounded_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > std::int64_t{1} << 60)
    reject("the problem is too large for any memory");
  return product;
}

// Moves what refers to an inner plan's fields and steps to where the outer one has them.
struct Nesting {
  void move(SizeExpr& size) const {
    for (SizeExpr::Term& term : size.terms) term.field.offset += bytes;
  }

  void move(StepRange& range) const {
    range = {.begin = first + range.begin, .end = first + std::min(range.end, count)};
  }

  void operator()(KernelStep& step) const {
    move(step.blocks);
    if (step.payload) move(*step.payload);
    for (Field& argument : step.arguments) argument.offset += bytes;
    if (!step.traffic) return;
    step.traffic = [inner = std::move(step.traffic), at = bytes](const void* args, auto... rest) {
      return inner(static_cast<const std::byte*>(args) + at, rest...);
    };
  }

  void operator()(MatmulStep& step) const {
    for (std::size_t* offset : {&step.out.offset, &step.x.offset, &step.weight.offset, &step.workspace.offset})
      *offset += bytes;
    if (step.bias) step.bias->offset += bytes;
  }

  void operator()(TransformStep& step) const {
    for (std::size_t* offset : {&step.rows.offset, &step.data.offset, &step.workspace.offset}) *offset += bytes;
  }

  std::size_t bytes, first, count;
};

}  // namespace

void Plan::append(const Plan& inner, Field args) {
  const Nesting nesting{.bytes = args.offset, .first = steps.size(), .count = inner.steps.size()};
  for (const Step& step : inner.steps) std::visit(nesting, steps.emplace_back(step));
  for (Scratch each : inner.scratch) {
    each.pointer.offset += args.offset;
    nesting.move(each.bytes);
    nesting.move(each.used_in);
    scratch.push_back(std::move(each));
  }
  for (Repeat each : inner.repeats) {
    each.round.offset += args.offset;
    nesting.move(each.rounds);
    nesting.move(each.steps);
    repeats.push_back(std::move(each));
  }
  for (const Reporting& each : inner.reporting) reporting.emplace_back(each).status.offset += args.offset;
}

std::vector<KernelSpec> Plan::kernels() const {
  std::vector<KernelSpec> specs;
  for (const Step& step : steps) {
    if (const auto* kernel = std::get_if<KernelStep>(&step)) specs.push_back(kernel->spec);
  }
  return specs;
}

std::int64_t lay_out_scratch(const Plan& plan, const void* args, std::int64_t reserved,
                             std::vector<std::int64_t>& offsets) {
  // What one round of a repeat leaves, the next may read.
  const auto lifetime = [&](const Scratch& scratch) {
    StepRange range = scratch.used_in;
    for (const Repeat& repeat : plan.repeats) {
      if (range.begin < repeat.steps.end && repeat.steps.begin < range.end)
        range = {.begin = std::min(range.begin, repeat.steps.begin), .end = std::max(range.end, repeat.steps.end)};
    }
    return range;
  };
  const std::size_t count = plan.scratch.size();
  offsets.assign(2 * count, reserved);  // their ends are kept behind them meanwhile
  std::int64_t total = reserved;
  for (std::size_t i = 0; i < count; ++i) {
    const StepRange own = lifetime(plan.scratch[i]);
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      const StepRange other = lifetime(plan.scratch[earlier]);
      if (own.begin < other.end && other.begin < own.end) offsets[i] = std::max(offsets[i], offsets[count + earlier]);
    }
    offsets[count + i] = offsets[i] + ceil_div(plan.scratch[i].bytes.in(args), kScratchAlignment) * kScratchAlignment;
    total = std::max(total, offsets[count + i]);
  }
  offsets.resize(count);
  return total;
}

SizeExpr SizeExpr::times(CountField field, std::int64_t per) const {
  SizeExpr result = *this;
  result.terms.push_back({.field = field, .per = per});
  return result;
}

SizeExpr SizeExpr::times(std::int64_t fixed, CountField field, std::int64_t per) const {
  if (fixed == abi::kDynamic) return times(field, per);
  return {.factor = bounded_product(factor, ceil_div(fixed, per)), .terms = terms};
}

std::int64_t SizeExpr::in(const void* args) const {
  std::int64_t product = factor;
  for (const Term& term : terms) {
    std::int64_t value = 0;
    std::memcpy(&value, static_cast<const char*>(args) + term.field.offset, sizeof(value));
    product = bounded_product(product, ceil_div(value, term.per));
  }
  return product;
}

}  // namespace shapejit::detail
