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
    std::size_t count = 0;
    for (const Probe& probe : declaration.probes) {
      const auto* field = static_cast<const std::byte*>(call) + probe.offset;
      const Tensor* tensor = nullptr;
      if (probe.kind == Probe::Kind::tensor) {
        tensor = reinterpret_cast<const Tensor*>(field);
      } else if (probe.kind != Probe::Kind::optional_tensor) {
        add_other(key, probe, field);
      } else if (const auto& given = *reinterpret_cast<const std::optional<Tensor>*>(field)) {
        tensor = &*given;
      } else {
        key.add(0);
      }
      tensors_[count++] = tensor;
      if (tensor != nullptr) add_tensor(key, *tensor);
    }
    for (const auto& [written, other] : declaration.may_collide) {
      const Tensor *a = tensors_[written], *b = tensors_[other];
      if (a == nullptr || b == nullptr || !a->may_overlap(*b)) [[likely]]
        continue;
      key.add(written << 8 | other);
      key.add(address_of(*a) - address_of(*b));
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
    for (std::size_t i = 0; i < other.size(); ++i) differences |= other[i] ^ words_[i];
    return differences == 0;
  }

  // Of an argument that is a tensor, and is given.
  [[nodiscard]] std::uintptr_t address(std::size_t index) const { return address_of(*tensors_[index]); }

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
    const std::uint64_t address = address_of(tensor);
    const std::uint64_t flags = 1U | (address == 0 ? 2U : 0U) | (tensor.is_contiguous() ? 4U : 0U) |
                                static_cast<unsigned>(tensor.device().kind) << 3;
    key.add(flags | address % 16 << 8 | tensor.sizes().size() << 16 | static_cast<std::uint64_t>(tensor.dtype()) << 24 |
            static_cast<std::uint64_t>(tensor.device().index) << 32);
    for (const std::int64_t size : tensor.sizes()) key.add(size);
    if (tensor.is_contiguous()) [[likely]]
      return;
    for (const std::int64_t stride : tensor.strides()) key.add(stride);
  }

  [[gnu::always_inline]] void add_other(Writer& key, const Probe& probe, const std::byte* field) {
    if (probe.kind == Probe::Kind::bytes) {
      std::uint64_t word = 0;
      if (probe.bytes == sizeof(word)) {
        std::memcpy(&word, field, sizeof(word));
      } else {
        for (std::size_t i = 0; i < probe.bytes; ++i) word = word << 8 | static_cast<std::uint8_t>(field[i]);
      }
      return key.add(word);
    }
    const auto& list = *reinterpret_cast<const Integers*>(field);
    key.add(list ? list->size() + 1 : 0);
    if (!list) return;
    is_whole_ = is_whole_ && list->size() <= kLongestList;
    for (const std::int64_t value : list->first(std::min(list->size(), kLongestList))) key.add(value);
  }

  const std::uint64_t* end_;
  std::uint64_t hash_;
  bool is_whole_ = true;
  std::array<const Tensor*, kArguments> tensors_;
  std::array<std::uint64_t, 2 + kArguments*(kLongestList + 1) + kArguments * kArguments> words_;
};

}  // namespace shapejit::detail
