// All of a call that its checks and its preparation can depend on, as words to compare.
#pragma once

#include <array>
#include <cstring>

#include "op/call_view.hpp"

namespace shapejit::detail {

// That is everything but the tensors' addresses and contents. Of an address it has the alignment, whether it is null,
// and its distance from any tensor that it overlaps, if either is written.
class CallKey {
 public:
  // `context` and `group` are serial numbers, which are never used again.
  [[gnu::always_inline]] CallKey(const Declaration& declaration, const void* call, std::uint64_t context,
                                 std::uint64_t group) {
    Writer key{words_.data()};
    key.add(reinterpret_cast<std::uintptr_t>(&declaration));
    key.add(context << 32 ^ group);
    const auto* fields = static_cast<const std::byte*>(call);
    for (const KeyParts::Scalars& each : declaration.key_parts.scalars) {
      std::uint64_t word = 0;
      std::memcpy(&word, fields + each.offset, sizeof(word));
      key.add(word & each.mask);
    }
    for (const std::size_t offset : declaration.key_parts.lists)
      add_list(key, *reinterpret_cast<const Integers*>(fields + offset));

    // A tensor's words start with an odd one, an overlap's with an even one, and an absent tensor is a zero.
    std::array<const Tensor*, kArguments> given;
    const Tensor** given_end = given.data();
    for (const KeyParts::OneTensor& each : declaration.key_parts.tensors) {
      const Tensor* tensor = reinterpret_cast<const Tensor*>(fields + each.offset);
      if (each.optional) {
        const auto& optional = *reinterpret_cast<const std::optional<Tensor>*>(fields + each.offset);
        if (!optional) {
          key.add(0);
          continue;
        }
        tensor = &*optional;
      }
      add_tensor(key, *tensor);
      if (each.written) add_overlaps(key, *tensor, {given.data(), given_end});
      addresses_[each.argument] = address_of(*tensor);
      *given_end++ = tensor;
    }
    end_ = key.next;
    hash_ = key.hash * 0x9e3779b97f4a7c15;
  }

  CallKey(const CallKey&) = delete;
  CallKey& operator=(const CallKey&) = delete;

  [[nodiscard]] std::span<const std::uint64_t> words() const { return {words_.data(), end_}; }
  [[nodiscard]] std::uint64_t hash() const { return hash_; }  // only its high bits are well mixed

  // False for a list that is too long to be in it.
  [[nodiscard]] bool is_whole() const { return is_whole_; }

  // Without a call into another library, whose code would have to be fetched.
  [[nodiscard]] bool equals(std::span<const std::uint64_t> other) const {
    if (other.size() != words().size()) return false;
    std::uint64_t differences = 0;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < other.size(); ++i) differences |= other[i] ^ words_[i];
    return differences == 0;
  }

  // Of an argument that is a tensor, and is given.
  [[nodiscard]] std::uintptr_t address(std::size_t index) const { return addresses_[index]; }

 private:
  static constexpr std::size_t kLongestList = abi::kMaxRanks;
  static constexpr std::size_t kArguments = Signature::kMostArguments;

  struct Writer {
    void add(std::uint64_t word) {
      *next++ = word;
      hash = std::rotl(hash, 11) + word;
    }

    std::uint64_t* next;
    std::uint64_t hash = 0;
  };

  [[gnu::always_inline]] static void add_tensor(Writer& key, const Tensor& tensor) {
    key.add(tensor.summary().traits);
    if (tensor.summary().is_whole()) [[likely]]
      return key.add(tensor.summary().sizes);
    for (std::size_t axis = 0; axis < tensor.sizes().size(); ++axis) {
      key.add(tensor.sizes()[axis]);
      key.add(tensor.strides()[axis]);
    }
  }

  [[gnu::always_inline]] static void add_overlaps(Writer& key, const Tensor& written,
                                                  std::span<const Tensor* const> others) {
    for (const Tensor* const& other : others) {
      if (!written.may_overlap(*other)) [[likely]]
        continue;
      key.add(2 * (&other - others.data() + 1));
      key.add(address_of(written) - address_of(*other));
    }
  }

  [[gnu::always_inline]] void add_list(Writer& key, const Integers& list) {
    key.add(list ? list->size() + 1 : 0);
    if (!list) return;
    is_whole_ = is_whole_ && list->size() <= kLongestList;
    for (const std::int64_t value : list->first(std::min(list->size(), kLongestList))) key.add(value);
  }

  const std::uint64_t* end_;
  std::uint64_t hash_;
  bool is_whole_ = true;
  std::array<std::uintptr_t, kArguments> addresses_;
  std::array<std::uint64_t, 2 + kArguments*(kLongestList + 1) + kArguments * kArguments> words_;
};

}  // namespace shapejit::detail
