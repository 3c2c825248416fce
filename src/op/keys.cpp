#include "op/keys.hpp"

#include <cmath>

#include "engine/engine_state.hpp"
#include "op/formula.hpp"

namespace shapejit::detail {
namespace {

RankInfo rank_from_shape(const Declaration& declaration, const Shape& shape, int rank, int ranks) {
  const int most = declaration.signature.collective ? abi::kMaxRanks : 1;
  if (ranks < 1 || ranks > most) {
    reject("{}: {} ranks were asked for, but it runs on {}", declaration.name(), ranks,
           most == 1 ? "one" : text("1 to {}", most));
  }
  if (rank < 0 || rank >= ranks) reject("{}: there is no rank {} among {}", declaration.name(), rank, ranks);
  const std::size_t heap_bytes = group_options_of(shape).heap_bytes;
  return {.rank = rank,
          .ranks = ranks,
          .grouped = ranks > 1,
          .slot_bytes = ranks > 1 ? slot_bytes_for(heap_bytes, ranks) : 0};
}

[[noreturn]] void reject_key(const Declaration& declaration, const std::string& key) {
  std::vector<std::string> names = texts_of(declaration.keys, &Key::name);
  const std::string own = join(names, ", ");
  names.insert(names.end(), {"ranks", "heap_bytes", "arch", "format"});
  reject("{}: there is no key '{}' (did you mean {}?); the keys are {}", declaration.name(), key, nearest(key, names),
         own);
}

}  // namespace

Keys::Keys(const Declaration& declaration, const Shape& shape, int rank, int ranks)
    : Keys(declaration, shape, rank_from_shape(declaration, shape, rank, ranks), false) {}

Keys::Keys(const Declaration& declaration, const Shape& shape) : Keys(declaration, shape, RankInfo(), true) {}

Keys::Keys(const Declaration& declaration, const Shape& shape, RankInfo ranks, bool is_whole)
    : declaration_(declaration), ranks_(ranks), is_whole_(is_whole) {
  for (const auto& [key, value] : shape) {
    const bool is_common = lowercase(key) == "heap_bytes" || key.find('.') != std::string::npos;
    if (!is_common && declaration.find_key(key) == nullptr) reject_key(declaration, key);
    if (!values_.emplace(lowercase(key), value).second) reject("{}: the key '{}' is given twice", op(), key);
  }
  for (const Key& key : declaration.keys) {
    if (key.required) std::ignore = (*this)[key.name];
  }
  if (!declaration.sequence.empty()) {
    const std::int64_t chunks = ranks.ranks > 1 && flag(declaration.zigzag) ? 2 * ranks.ranks : ranks.ranks;
    if (const std::int64_t length = (*this)[declaration.sequence]; length % chunks != 0)
      reject("{}: {} is {}, but {} ranks split it into {} equal chunks", op(), declaration.sequence, length,
             ranks.ranks, chunks);
  }
  if (declaration.derive_keys) declaration.derive_keys(*this);
}

const Key& Keys::key_named(std::string_view key) const {
  const Key* found = declaration_.find_key(key);
  if (found == nullptr) reject_key(declaration_, std::string(key));
  return *found;
}

std::optional<std::string> Keys::given(std::string_view key) const {
  const auto found = values_.find(lowercase(key));
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

void Keys::set(std::string_view key, std::string word) { values_[lowercase(key)] = std::move(word); }

std::string Keys::word(std::string_view key) const { return given(key).value_or(key_named(key).fallback); }

std::int64_t Keys::operator[](std::string_view key) const {
  const Key& declared = key_named(key);
  const auto written = given(key);
  if (!written && declared.fallback.empty()) reject("{0}: {1} is missing; give it as {1}=<number>", op(), key);
  if (!written) return value_of(parse_formula(declared.fallback));
  const bool is_size = declared.kind == Key::Kind::size;
  if (const auto exact = parse_number<std::int64_t>(*written); exact && !is_size) return *exact;
  const double number = parse_number(*written).value_or(0.5);
  if (number != std::floor(number) || std::abs(number) > 0x1p48 || (is_size && number < 0))
    reject("{}: {} is '{}', but must be a whole number{}", op(), key, *written, is_size ? " from 0 to 2^48" : "");
  return static_cast<std::int64_t>(number);
}

double Keys::real(std::string_view key) const {
  const auto value = parse_number(word(key));
  if (!value) reject("{}: {} is '{}', but must be a number", op(), key, word(key));
  return *value;
}

bool Keys::flag(std::string_view key) const {
  const std::string value = lowercase(word(key));
  if (value == "true" || value == "yes" || value == "1") return true;
  if (value == "false" || value == "no" || value == "0") return false;
  reject("{}: {} is '{}', but must be true or false", op(), key, word(key));
}

std::optional<DType> Keys::dtype(std::string_view key) const {
  const Key& declared = key_named(key);
  if (!given(key) && declaration_.find_key(declared.fallback) != nullptr) return dtype(declared.fallback);
  if (declared.may_be_none && lowercase(word(key)) == "none") return std::nullopt;
  const DType type = parse_dtype(word(key));
  if (std::ranges::count(declared.dtypes, type) == 0)
    reject("{}: {} is {}, but must be {}", op(), key, to_string(type), listed_types(declared.dtypes));
  return type;
}

std::int64_t Keys::value_of(const Formula& formula) const {
  return evaluate(formula, [this](const Formula& leaf) -> std::int64_t {
    if (leaf.op == Formula::Op::ranks) return ranks_.ranks;
    if (const auto index = declaration_.find_argument(leaf.name)) {
      const Argument::Kind kind = declaration_.arguments()[*index].kind;
      if (kind == Argument::Kind::tensor) return is_given(*index) ? 1 : 0;
      if (kind == Argument::Kind::flag) return flag(declaration_.slots[*index].value.name) ? 1 : 0;
    }
    return (*this)[leaf.name];
  });
}

void Keys::check_divisions(const Formula& formula) const {
  for (const Formula& term : formula.terms) check_divisions(term);
  if (formula.op != Formula::Op::divide || formula.terms[0].op != Formula::Op::name) return;
  if (declaration_.definition && formula.terms[1].op != Formula::Op::ranks) return;  // a user's rounds down
  const std::int64_t whole = value_of(formula.terms[0]);
  if (const std::int64_t parts = value_of(formula.terms[1]); parts > 0 && whole % parts != 0)
    reject("{}: {} is {}, but must be a multiple of {} to be split evenly", op(), formula.terms[0].name, whole, parts);
}

bool Keys::is_given(std::size_t index) const {
  if (const auto other = declaration_.arguments()[index].given_with) return is_given(*other);
  const std::string& presence = declaration_.slots[index].presence;
  if (presence.empty()) return true;
  switch (key_named(presence).kind) {
    case Key::Kind::type: return dtype(presence).has_value();
    case Key::Kind::size: return (*this)[presence] > 0;
    default: return flag(presence);
  }
}

TensorSpec Keys::spec_of(std::size_t index) const {
  const Argument& argument = declaration_.arguments()[index];
  const Slot& slot = declaration_.slots[index];
  std::vector<std::int64_t> sizes;
  for (const Formula& axis : slot.axes) {
    check_divisions(axis);
    sizes.push_back(value_of(axis));
  }
  if (argument.has_rank_axis && ranks_.grouped) {
    if (sizes[0] != ranks_.ranks) {
      reject("{0}: {1} is {2}, but there are {3} ranks; each rank holds one shard, so use 1 or {1} ranks", op(),
             slot.axes[0].name, sizes[0], ranks_.ranks);
    }
    sizes.erase(sizes.begin());
  }
  const auto own = given(argument.name + ".dtype");
  return {.dtype = own                 ? parse_dtype(*own)
                   : slot.type.empty() ? argument.dtypes[0]
                                       : dtype(slot.type).value(),
          .sizes = Dims(sizes)};
}

TensorSpecs Keys::specs_but(Argument::Role role) const {
  TensorSpecs specs;
  for (std::size_t i = 0; i < declaration_.slots.size(); ++i) {
    const Argument& argument = declaration_.arguments()[i];
    if (argument.kind == Argument::Kind::tensor && argument.role != role && is_given(i))
      specs.emplace(argument.name, spec_of(i));
  }
  return specs;
}

std::vector<std::int64_t> Keys::positions() const {
  const std::int64_t own = (*this)[declaration_.sequence] / ranks_.ranks;
  const std::int64_t chunk = ranks_.ranks > 1 && flag(declaration_.zigzag) ? own / 2 : own;
  std::vector<std::int64_t> all;
  all.reserve(static_cast<std::size_t>(own));
  for (std::int64_t i = 0; i < own; ++i)
    all.push_back((i < chunk ? ranks_.rank : 2 * ranks_.ranks - 1 - ranks_.rank) * chunk + i % chunk);
  return all;
}

Call Keys::call_on(const Tensors& tensors, Group* group) const {
  Call call(declaration_.op, declaration_.signature.collective ? group : nullptr);
  for (std::size_t i = 0; i < declaration_.slots.size(); ++i) {
    const Argument& argument = declaration_.arguments()[i];
    const Formula& value = declaration_.slots[i].value;
    switch (argument.kind) {
      case Argument::Kind::tensor:
        if (tensors.contains(argument.name)) call.set_tensor(i, tensors.at(argument.name));
        break;
      case Argument::Kind::integer: call.set_integer(i, value_of(value)); break;
      case Argument::Kind::real: call.set_real(i, value.name.empty() ? 0 : real(value.name)); break;
      case Argument::Kind::flag: call.set_flag(i, !value.name.empty() && flag(value.name)); break;
      case Argument::Kind::word: call.set_word(i, word(value.name)); break;
      case Argument::Kind::integers:
        if (lists_.contains(argument.name)) call.set_integers(i, lists_.at(argument.name));
    }
  }
  if (declaration_.from_keys) declaration_.from_keys(*this, call.fields());
  return call;
}

}  // namespace shapejit::detail

shapejit::GroupOptions shapejit::group_options_of(const Shape& shape) {
  GroupOptions options;
  for (const auto& [key, word] : shape) {
    if (detail::lowercase(key) == "heap_bytes") options.heap_bytes = parse_bytes(word);
  }
  return options;
}
