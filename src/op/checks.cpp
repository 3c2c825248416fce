// Holds a call against its declaration. Errors name the operator and the argument.
#include <numeric>
#include <set>

#include "op/call_view.hpp"
#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

// Exact for a matrix. With more axes, each must step over all that those of smaller stride reach.
bool has_distinct_elements(const Tensor& tensor) {
  const Dims& sizes = tensor.sizes();
  const Dims& strides = tensor.strides();
  if (tensor.is_contiguous() || tensor.elements() <= 1) return true;
  if (sizes.size() == 2) {
    // The fewest steps down and across that cover the same distance are across / gcd and down / gcd.
    const std::int64_t common = std::gcd(strides[0], strides[1]);
    return common != 0 && (std::abs(strides[1]) / common >= sizes[0] || std::abs(strides[0]) / common >= sizes[1]);
  }
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    std::int64_t reach = 0;
    for (std::size_t inner = 0; inner < sizes.size(); ++inner) {
      if (inner != axis && std::abs(strides[inner]) <= std::abs(strides[axis]))
        reach += (sizes[inner] - 1) * std::abs(strides[inner]);
    }
    if (sizes[axis] > 1 && std::abs(strides[axis]) <= reach) return false;
  }
  return true;
}

bool is_measured(const Formula& leaf) { return leaf.op == Formula::Op::size || leaf.op == Formula::Op::leading; }

class TensorCheck {
 public:
  TensorCheck(const CallView& call, std::size_t index)
      : call_(call), index_(index), argument_(call.declaration.arguments()[index]), tensor_(*call.tensor(index)) {}

  void axes() const {
    const bool shortened = argument_.has_rank_axis && call_.ranks.grouped;
    const std::size_t wanted = argument_.sizes.size() - (shortened || argument_.leading_of ? 1 : 0);
    const bool may_have_more = argument_.has_rest || argument_.leading_of;
    if (may_have_more ? tensor_.sizes().size() >= wanted : tensor_.sizes().size() == wanted) return;
    std::vector<std::string> axes = call_.declaration.slots[index_].axis_names;
    for (std::size_t axis = argument_.has_rank_axis ? 1 : 0; axis < argument_.sizes.size(); ++axis) {
      const auto is_own = [this](const Formula* leaf) {
        return is_measured(*leaf) && std::cmp_equal(leaf->value, index_);
      };
      if (std::ranges::none_of(leaves_of(argument_.sizes[axis]), is_own))
        axes[axis] = std::to_string(call_.value_of(argument_.sizes[axis]));
    }
    if (argument_.leading_of) axes[0] = "..., " + axes[0];
    if (shortened)
      refuse_sizes(
          text("this rank's [{}], since there is a group", join(std::vector(axes.begin() + 1, axes.end()), ", ")));
    refuse_sizes(text("[{}]{}", join(axes, ", "), argument_.has_rank_axis ? ", since there is no group" : sources()));
  }

  void type() const {
    if (argument_.dtype_of && call_.tensor(*argument_.dtype_of) != nullptr &&
        tensor_.dtype() != call_.dtype_of(index_)) {
      refuse("is {}, but {} is {}; convert them to one type", to_string(tensor_.dtype()), name_of(*argument_.dtype_of),
             to_string(call_.dtype_of(index_)));
    }
    if (std::ranges::count(argument_.dtypes, tensor_.dtype()) == 0)
      refuse("is {}, but must be {}", to_string(tensor_.dtype()), listed_types(argument_.dtypes));
  }

  void place() const {
    if (const Device home = call_.tensor(0)->device(); tensor_.device() != home && !call_.is_on_host(index_))
      refuse("is on {}, but {} is on {}; move them to one device", to_string(tensor_.device()), name_of(0),
             to_string(home));
    if (tensor_.elements() == 0) return;
    if (tensor_.data() == nullptr) refuse("is {}, but its address is null", to_string(tensor_.sizes()));
    if (reinterpret_cast<std::intptr_t>(tensor_.data()) % size_of(tensor_.dtype()) != 0) {
      reject("{}: the address of {} is not a multiple of its element's {} bytes", op(), argument_.name,
             size_of(tensor_.dtype()));
    }
  }

  void sizes() const {
    const Dims wanted = call_.sizes_of(index_);
    // Leading axes may be those of a tensor that did not give their size.
    if (std::ranges::equal(tensor_.sizes(), wanted)) {
      if (!argument_.leading_of || leading_size() == call_.value_of(argument_.sizes[0])) return;
      refuse("is {}, but its leading axes must hold {} = {} entries{}", to_string(tensor_.sizes()),
             call_.declaration.slots[index_].axis_names[0], call_.value_of(argument_.sizes[0]), sources());
    }
    const std::string axes =
        text("[{}{}]", argument_.leading_of ? "..., " : "", join(call_.declaration.slots[index_].axis_names, ", "));
    refuse_sizes(text("{}: {}{}", to_string(wanted), argument_.reason.empty() ? axes : argument_.reason, sources()));
  }

  void writable() const {
    if (!has_distinct_elements(tensor_)) {
      reject("{}: elements of {} may share memory (sizes {}, strides {}); pass a tensor that is not expanded", op(),
             argument_.name, to_string(tensor_.sizes()), to_string(tensor_.strides()));
    }
    const std::vector<Argument>& all = call_.declaration.arguments();
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Tensor* other = call_.tensor(i);
      const bool comes_later = i >= index_ && all[i].role != Argument::Role::input;
      if (other == nullptr || comes_later || other->device() != tensor_.device() || !tensor_.may_overlap(*other))
        continue;
      const Aliasing* rule = call_.declaration.find_aliasing(index_, i);
      if (rule != nullptr && (!rule->in_place || rule->in_place(call_.call, call_.ranks))) continue;
      refuse("overlaps {}; give it memory of its own{}", name_of(i), rule != nullptr ? ", or " + rule->advice : "");
    }
  }

 private:
  [[nodiscard]] const std::string& op() const { return call_.declaration.name(); }
  [[nodiscard]] const std::string& name_of(std::size_t index) const {
    return call_.declaration.arguments()[index].name;
  }

  [[nodiscard]] std::int64_t leading_size() const {
    return call_.value_of({.op = Formula::Op::leading,
                           .value = static_cast<std::int64_t>(index_),
                           .axis = static_cast<int>(argument_.sizes.size() - 1)});
  }

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... arguments) const {
    reject("{}: {} {}", op(), argument_.name, text(pattern, arguments...));
  }

  [[noreturn]] void refuse_sizes(const std::string& wanted) const {
    refuse("is {}, but must be {}", to_string(tensor_.sizes()), wanted);
  }

  // ", where x is [4, 12, 32]", for the other arguments that its sizes follow from.
  [[nodiscard]] std::string sources() const {
    std::set<std::size_t> used;
    if (argument_.has_rest) used.insert(call_.declaration.signature.rest_of);
    for (const Formula& size : argument_.sizes) {
      for (const Formula* leaf : leaves_of(size)) {
        if (is_measured(*leaf) || leaf->op == Formula::Op::scalar) used.insert(leaf->value);
      }
    }
    std::vector<std::string> parts;
    for (const std::size_t index : used) {
      if (const Tensor* other = call_.tensor(index); other != nullptr && index != index_)
        parts.push_back(text("{} is {}", name_of(index), to_string(other->sizes())));
      if (call_.declaration.arguments()[index].kind == Argument::Kind::integer)
        parts.push_back(text("{} is {}", name_of(index), call_.field<std::int64_t>(index)));
    }
    if (parts.empty()) return {};
    return text(", where {}{}", join(parts, " and "),
                call_.ranks.ranks > 1 ? text(" on {} ranks", call_.ranks.ranks) : "");
  }

  const CallView& call_;
  std::size_t index_;
  const Argument& argument_;
  const Tensor& tensor_;
};

void check_zigzag(const CallView& call) {
  const Declaration& declaration = call.declaration;
  const std::int64_t own = call.value_of(declaration.find_key(declaration.sequence)->in_call) / call.ranks.ranks;
  if (own % 2 == 0 || call.value_of(declaration.find_key(declaration.zigzag)->in_call) == 0) return;
  reject(
      "{}: {} is {}, but in zigzag a rank holds two equal chunks, so its length must be even; pad the sequence to a "
      "multiple of {}, or split it plainly",
      declaration.name(), declaration.arguments()[0].name, to_string(call.tensor(0)->sizes()), 2 * call.ranks.ranks);
}

template <class Check>
void for_tensors(const CallView& call, bool outputs, Check check) {
  const std::vector<Argument>& all = call.declaration.arguments();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if ((all[i].role == Argument::Role::output) != outputs) continue;
    if (const auto other = all[i].given_with; other && (call.tensor(i) == nullptr) != (call.tensor(*other) == nullptr))
      reject("{}: only one of {} and {} is given; pass both or neither", call.declaration.name(), all[*other].name,
             all[i].name);
    if (call.tensor(i) != nullptr) check(TensorCheck(call, i), i);
  }
}

}  // namespace

std::string listed_types(std::span<const DType> types) {
  return one_of(texts_of(types, [](DType type) { return to_string(type); }));
}

void check_inputs(const CallView& call) {
  const Declaration& declaration = call.declaration;
  std::int64_t host_values = 0;
  for_tensors(call, false, [&](const TensorCheck& check, std::size_t index) {
    check.axes();
    check.type();
    check.place();
    if (!call.is_on_host(index)) return;
    host_values += call.tensor(index)->elements();
    if (host_values > declaration.signature.most_host_values) {
      reject("{}: with {}, the tensors on the host hold {} values, but a call can take {}; move it to {}",
             declaration.name(), declaration.arguments()[index].name, host_values,
             declaration.signature.most_host_values, to_string(call.tensor(0)->device()));
    }
  });
  if (!declaration.sequence.empty() && call.ranks.ranks > 1) check_zigzag(call);
  if (declaration.check) declaration.check(call.call, call.ranks);
  for_tensors(call, false, [](const TensorCheck& check, std::size_t /*index*/) { check.sizes(); });
}

void check_call(const CallView& call) {
  check_inputs(call);
  for_tensors(call, true, [](const TensorCheck& check, std::size_t /*index*/) {
    check.sizes();
    check.type();
    check.place();
  });
  const std::vector<Argument>& all = call.declaration.arguments();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].role != Argument::Role::input && call.tensor(i) != nullptr) TensorCheck(call, i).writable();
  }
}

}  // namespace shapejit::detail
