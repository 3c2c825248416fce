// Planning, running and checking an operator from a shape alone.
#include <cstring>
#include <numeric>
#include <set>

#include "core/error.hpp"
#include "core/grow_only_list.hpp"
#include "op/keys.hpp"
#include "plan/built_in.hpp"
#include "plan/planner.hpp"

namespace shapejit::detail {
namespace {

bool has_host_tables(const Keys& keys) {
  const std::string where = lowercase(keys.given(kHostKey).value_or("device"));
  if (where != "device" && where != "host")
    reject("{}: {} is '{}', but must be device or host", keys.op(), kHostKey, where);
  return where == "host";
}

// For planning: laid out as the shape's views say, at addresses that are never read and are too far apart to overlap.
Tensors placeholders(const Keys& keys, const Shape& shape) {
  TensorSpecs specs = keys.inputs();
  specs.merge(keys.outputs());
  std::map<std::string, View> views = views_of(shape);
  std::set<std::string> known;  // views are by lowercase name
  for (const auto& entry : specs) known.insert(lowercase(entry.first));
  for (const auto& [name, view] : views) {
    for (const std::string& tensor : {name, view.base.empty() ? name : view.base}) {
      if (!known.contains(tensor)) {
        reject("this shape has no tensor '{}' (did you mean {}?); it has {}", tensor, nearest(tensor, names_in(specs)),
               join(names_in(specs), ", "));
      }
    }
  }
  const auto address_of = [&](const std::string& name) {
    return ((std::distance(known.begin(), known.find(name)) + 1) << 57) + views[name].offset;
  };
  Tensors tensors;
  for (const auto& [name, spec] : specs) {
    const View view = views[lowercase(name)];
    const std::int64_t address = view.base.empty() ? address_of(lowercase(name)) : address_of(view.base) + view.offset;
    tensors.emplace(name, Tensor(std::bit_cast<void*>(address), spec.dtype, spec.sizes,
                                 view.strides.value_or(contiguous_strides(spec.sizes)), Device::cuda()));
  }
  return tensors;
}

// As many as a call can take, the smallest first.
void move_to_host(const Declaration& declaration, Tensors& tensors, const std::vector<std::int64_t>& zeros) {
  std::multimap<std::int64_t, Tensor*> by_size;
  for (auto& [name, tensor] : tensors) {
    if (declaration.arguments()[*declaration.find_argument(name)].may_be_on_host)
      by_size.emplace(tensor.elements(), &tensor);
  }
  std::int64_t carried = 0;
  for (const auto& [elements, tensor] : by_size) {
    if (carried > 0 && carried + elements > std::ssize(zeros)) return;
    carried += elements;
    *tensor = Tensor(zeros.data(), tensor->dtype(), tensor->sizes(), Device::host());
  }
}

// Rank 0's call, which has passed every check of a real one.
struct ShapedCall {
  ShapedCall(const Declaration& declaration, const Shape& shape, int ranks)
      : args((declaration.args_bytes + sizeof(std::uintptr_t) - 1) / sizeof(std::uintptr_t)) {
    const Keys keys(declaration, shape, 0, ranks);
    Tensors tensors = placeholders(keys, shape);
    const std::vector<std::int64_t> zeros(static_cast<std::size_t>(declaration.signature.most_host_values));
    if (has_host_tables(keys)) move_to_host(declaration, tensors, zeros);
    const Call call = keys.call_on(tensors, nullptr);
    check_call({.declaration = declaration, .call = call.fields(), .ranks = keys.ranks()});
    declaration.prepare(call.fields(), keys.ranks(), args.data(), temporaries, problem);
  }

  std::vector<std::uintptr_t> args;  // of a type without padding, so that every byte starts as zero
  Temporaries temporaries{std::uintptr_t{1} << 55, Device::cuda()};
  std::string problem;
};

// The entries of one axis that `positions` lists.
Array taken(const Array& whole, std::size_t axis, std::span<const std::int64_t> positions) {
  Dims sizes = whole.sizes();
  const std::int64_t length = std::exchange(sizes[axis], std::ssize(positions));
  Array part(whole.dtype(), sizes);
  const std::int64_t entry =
      std::accumulate(sizes.begin() + axis + 1, sizes.end(), size_of(whole.dtype()), std::multiplies());
  for (std::int64_t i = 0; i * entry < std::ssize(part.bytes()); ++i) {
    const std::int64_t from = i / sizes[axis] * length + positions[static_cast<std::size_t>(i % sizes[axis])];
    std::memcpy(part.bytes().data() + i * entry, whole.bytes().data() + from * entry, static_cast<std::size_t>(entry));
  }
  return part;
}

}  // namespace

Declaration& keep(Declaration declaration) {
  static auto* const all = new GrowOnlyList<Declaration>;
  Declaration& made = all->add(std::move(declaration));
  made.planner.plans = [&made, plans = std::move(made.planner.plans)](std::string_view problem, Arch arch) {
    check_arch(made.name(), arch);
    return plans(problem, arch);
  };
  made.planner.problem_from_shape = [&made](const Shape& shape, int ranks) {
    return ShapedCall(made, shape, ranks).problem;
  };
  made.planner.shape_of = [&made](const void* call) { return shape_of(view_of(made, call)); };
  made.op.name = made.name();
  made.op.keys = made.help;
  made.op.planner = &made.planner;
  made.op.signature = &made.signature;
  made.op.declaration = &made;
  return made;
}

}  // namespace shapejit::detail

namespace shapejit {

// A rank's share of an axis follows those of the ranks before it, unless it is of the sequence.
Arrays AnyOperator::shard(const Shape& shape, const Arrays& inputs, int rank, int ranks) const {
  using namespace detail;
  const Declaration& of = *declaration_;
  of.planner.problem_from_shape(shape, ranks);
  const Keys keys(of, shape, rank, ranks);
  if (has_host_tables(keys))
    reject("{}: {}=host only names kernels to explain or build; leave it out to run", keys.op(), kHostKey);
  Arrays mine;
  for (const auto& [name, spec] : keys.inputs()) {
    const std::size_t index = *of.find_argument(name);
    if (!inputs.contains(name)) reject("{}: the input {} is missing; `complete` makes it up", keys.op(), name);
    Array& array = mine.emplace(name, inputs.at(name)).first->second;
    if (of.arguments()[index].has_rank_axis && ranks > 1) {
      array = array.slice(rank, 1);
      array.reshape(spec.sizes);
    }
    for (std::size_t axis = 0; axis < spec.sizes.size() && array.sizes() != spec.sizes; ++axis) {
      if (array.sizes()[axis] == spec.sizes[axis]) continue;
      const Formula& size = of.slots[index].axes[axis];
      std::int64_t first = 0;
      for (int before = 0; before < rank; ++before) first += Keys(of, shape, before, ranks).value_of(size);
      if (array.sizes().size() != spec.sizes.size() || first + spec.sizes[axis] > array.sizes()[axis])
        reject("{}: {} is {}, which is not the whole problem's", keys.op(), name, to_string(array.sizes()));
      std::vector<std::int64_t> positions(static_cast<std::size_t>(spec.sizes[axis]));
      std::iota(positions.begin(), positions.end(), first);
      const bool is_sequence = !size.terms.empty() && !of.sequence.empty() && size.terms[0].name == of.sequence;
      array = taken(array, axis, is_sequence ? keys.positions() : positions);
    }
  }
  return mine;
}

std::vector<PlanInfo> AnyOperator::explain(const Shape& shape, int ranks, std::string_view arch) const {
  const detail::ShapedCall shaped(*declaration_, shape, ranks);
  return detail::describe(planner().plans(shaped.problem, detail::parse_arch(arch)), shaped.args.data(),
                          shaped.temporaries.bytes(), ranks);
}

Arrays AnyOperator::outputs(const Shape& shape, int rank, int ranks) const {
  planner().problem_from_shape(shape, ranks);
  Arrays zeros;
  for (const auto& [output, form] : detail::Keys(*declaration_, shape, rank, ranks).outputs())
    zeros.emplace(output, Array(form.dtype, form.sizes));
  return zeros;
}

void AnyOperator::call(Engine& engine, const Shape& shape, const Tensors& tensors, Group* group, Stream stream) const {
  const detail::RankInfo ranks = detail::rank_info_of(group);
  detail::Keys(*declaration_, shape, ranks.rank, ranks.ranks).call_on(tensors, group).queue(engine, stream);
}

Verdict AnyOperator::verify(const Shape& shape, const Arrays& inputs, const Arrays& outputs, int rank,
                            int ranks) const {
  if (!has_reference()) detail::reject("{} has no reference; hold its results to others with compare_results", name());
  return declaration_->reference(detail::Keys(*declaration_, shape, rank, ranks), inputs, outputs);
}

}  // namespace shapejit
