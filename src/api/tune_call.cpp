// Tuning an operator on the caller's own tensors.
#include <cstring>

#include "api/trials.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "engine/engine_state.hpp"
#include "op/keys.hpp"

namespace shapejit {
namespace detail {
namespace {

// The bytes from a tensor's lowest element to the end of its highest.
struct Extent {
  explicit Extent(const Tensor& tensor) : first(0), bytes(tensor.elements() == 0 ? 0 : size_of(tensor.dtype())) {
    for (std::size_t axis = 0; axis < tensor.sizes().size() && tensor.elements() != 0; ++axis) {
      const std::int64_t reach = (tensor.sizes()[axis] - 1) * tensor.strides()[axis] * size_of(tensor.dtype());
      first += std::min<std::int64_t>(reach, 0);
      bytes += std::abs(reach);
    }
  }

  std::int64_t first, bytes;
};

std::vector<std::byte> image_of(Context& context, const Tensor& tensor, Stream stream) {
  const Extent extent(tensor);
  std::vector<std::byte> image(static_cast<std::size_t>(extent.bytes));
  if (image.empty()) return image;
  const std::byte* start = static_cast<std::byte*>(tensor.data()) + extent.first;
  if (tensor.device() == Device::host()) return {start, start + extent.bytes};
  context.copy(image.data(), start, image.size(), stream);
  return image;
}

Array downloaded(Context& context, const Tensor& tensor, Stream stream) {
  const std::vector<std::byte> image = image_of(context, tensor, stream);
  Array array(tensor.dtype(), tensor.sizes());
  if (tensor.is_contiguous()) {
    std::ranges::copy(image, array.bytes().begin());
    return array;
  }
  const std::int64_t width = size_of(tensor.dtype()), origin = -Extent(tensor).first;
  for (std::int64_t index = 0; index < tensor.elements(); ++index) {
    std::int64_t place = origin, rest = index;
    for (std::size_t axis = tensor.sizes().size(); axis-- > 0; rest /= tensor.sizes()[axis])
      place += rest % tensor.sizes()[axis] * tensor.strides()[axis] * width;
    std::memcpy(array.bytes().data() + index * width, image.data() + place, static_cast<std::size_t>(width));
  }
  return array;
}

// The call with memory of its own for all that it writes.
class Rehearsal {
 public:
  Rehearsal(Engine& engine, const Call& given, Context& context, Stream stream) : call(given), context_(context) {
    const CallView view = view_of(given.op().declaration(), given.fields());
    const Device device = view.tensor(0)->device();
    for (std::size_t i = 0; i < view.declaration.slots.size(); ++i) {
      const Argument& argument = view.declaration.arguments()[i];
      const bool is_output = argument.role == Argument::Role::output;
      if (argument.role == Argument::Role::input || (argument.optional && view.tensor(i) == nullptr)) continue;
      const Tensor model = is_output ? Tensor(nullptr, view.dtype_of(i), view.sizes_of(i), device) : *view.tensor(i);
      const Extent extent(model);
      // An element that a candidate never writes must not pass for its result.
      std::vector<std::byte> start = is_output ? std::vector(static_cast<std::size_t>(extent.bytes), std::byte{0xff})
                                               : image_of(context, model, stream);
      const Buffer buffer(engine, std::max<std::size_t>(start.size(), 1), device);
      const Tensor own(buffer.data<std::byte>() - extent.first, model.dtype(), model.sizes(), model.strides(), device);
      call.set_tensor(i, own);
      written_.push_back({.name = argument.name, .tensor = own, .buffer = buffer, .start = std::move(start)});
    }
  }

  Arrays results(Engine& engine, Stream stream) const {
    for (const Written& each : written_) {
      if (!each.start.empty()) each.buffer.upload(each.start, stream);
    }
    call.queue(engine, stream);
    engine.check(stream, context_.properties().info.device);
    Arrays all;
    for (const Written& each : written_) all.emplace(each.name, downloaded(context_, each.tensor, stream));
    return all;
  }

  Call call;

 private:
  struct Written {
    std::string name;
    Tensor tensor;
    Buffer buffer;
    std::vector<std::byte> start;
  };

  Context& context_;
  std::vector<Written> written_;
};

// Holds results to the tensors that the caller expects, or to the operator's reference, or to the first that it sees.
class Judge {
 public:
  Judge(const CallView& call, const Shape& shape, const TuneOptions& options, Context& context)
      : op_(call.declaration.op), shape_(shape), tolerance_(options.tolerance) {
    for (const auto& [name, tensor] : options.expected)
      expected_.emplace(name, downloaded(context, tensor, options.stream));
    if (!expected_.empty() || !op_.has_reference()) return;
    for (const auto& [name, spec] : Keys(call.declaration, shape).inputs()) {
      const Tensor& input = *call.tensor(*call.declaration.find_argument(name));
      inputs_.emplace(name, downloaded(context, input, options.stream)).first->second.reshape(spec.sizes);
    }
  }

  Verdict verdict_on(Arrays results) {
    if (inputs_.empty()) {
      if (expected_.empty()) expected_ = results;
      return compare_results(results, expected_, tolerance_);
    }
    for (const auto& [name, spec] : Keys(op_.declaration(), shape_).outputs()) {
      if (results.contains(name)) results.at(name).reshape(spec.sizes);
    }
    Verdict verdict = op_.verify(shape_, inputs_, results, 0, 1);
    verdict.tolerance = tolerance_.value_or(verdict.tolerance);
    return verdict;
  }

 private:
  AnyOperator op_;
  const Shape& shape_;
  std::optional<double> tolerance_;
  Arrays inputs_, expected_;
};

Trial try_plan(Options options, const std::string& plan, const Rehearsal& rehearsal, Judge& judge,
               const OwnedStream& stream, bool is_default) {
  options.plan = plan;
  options.jit = Jit::blocking;  // a fallback must not be timed under this plan's name
  options.trace = "";
  Engine forced(options);
  Arrays results;
  try {
    results = rehearsal.results(forced, stream);
  } catch (const Error& error) {
    const bool lacks_library = error.kind() == ErrorKind::unavailable && !is_default;
    if (error.kind() != ErrorKind::compile && error.kind() != ErrorKind::argument && !lacks_library) throw;
    return {.name = plan, .fault = error.what()};
  }
  if (const Verdict verdict = judge.verdict_on(std::move(results)); !verdict.ok())
    return {.name = plan,
            .fault = text("its error is {:.2g}, but the limit is {:.2g}", verdict.error, verdict.tolerance)};
  const auto queue = [&](Stream on) { rehearsal.call.queue(forced, on); };
  return {.name = plan,
          .right = true,
          .microseconds = microseconds_of({.name = plan, .queue = queue, .is_right = {}}, stream)};
}

}  // namespace
}  // namespace detail

Tuning tune(Engine& engine, const Call& call, const TuneOptions& options) {
  using namespace detail;
  const AnyOperator op = call.op();
  if (group_in(op.declaration(), call.fields()) != nullptr)
    reject("{}: ranks cannot tune each for itself; trace the call, and give that to `shapejit tune`", op.name());
  call.check_inputs();
  const Device device = view_of(op.declaration(), call.fields()).tensor(0)->device();
  if (engine.capturing(options.stream, device))
    reject("{}: tuning waits for the device, so do it before a capture", op.name());
  engine.check(options.stream, device);
  ContextState& in_context = engine.state().context_state(device);
  const Rehearsal rehearsal(engine, call, *in_context.context(), options.stream);
  const Shape shape = shape_of(view_of(op.declaration(), rehearsal.call.fields())).shape;
  Judge judge(view_of(op.declaration(), call.fields()), shape, options, *in_context.context());

  const OwnedStream stream(engine, device);
  Tuning tuning;
  for (const PlanInfo& plan : op.explain(shape, 1, engine.device_info(device).arch)) {
    if (plan.generic && !tuning.trials.empty()) continue;
    const Trial& trial = tuning.trials.emplace_back(
        try_plan(engine.options(), plan.name, rehearsal, judge, stream, tuning.trials.empty()));
    if (!trial.right) log_warning(text("{}: the candidate {} is rejected: {}", op.name(), trial.name, trial.fault));
  }
  if (std::ranges::none_of(tuning.trials, &Trial::right)) {
    fail(ErrorKind::device, "{}: no candidate gave the right result, so nothing is stored. {}: {}", op.name(),
         tuning.trials[0].name, tuning.trials[0].fault);
  }
  tuning.winner = store_winner(engine, op, shape, 1, tuning.trials, device);
  engine.state().forget_plans(op.planner());
  return tuning;
}

}  // namespace shapejit
