// Two calls share a key only if the same checks and preparation serve both.
#include "op/call_key.hpp"

#include <gmock/gmock.h>

#include <map>

#include "shapejit/any_operator.hpp"

namespace shapejit::testing {
namespace {

using Words = std::vector<std::uint64_t>;

Words key_of(std::initializer_list<Operand> operands) {
  static const AnyOperator op({.name = "key.test",
                               .signature = "x: T[n], a?: T[n], b?: T[n], on: bool, by: int -> y: T[n]",
                               .kernel = {.source = "__global__ void k() {}", .entry = "k"},
                               .grid = "1",
                               .block = "1"});
  const Call call = op.bind(operands);
  const detail::CallKey key(op.declaration(), call.fields(), 1, 0);
  return {key.words().begin(), key.words().end()};
}

const void* far(std::uintptr_t place, std::uintptr_t offset = 0) {
  return std::bit_cast<const void*>((place << 48) + offset);
}

Tensor floats(const void* data, const Dims& sizes = {8}) { return {data, DType::f32, sizes, Device::cuda()}; }

TEST(CallKeys, EveryPropertyOfATensorCounts) {
  const void* const at = far(1);
  const std::vector<Tensor> tensors{floats(at),
                                    floats(nullptr),
                                    floats(far(1, 4)),
                                    floats(far(1, 8)),
                                    floats(at, {}),
                                    floats(at, {0}),
                                    floats(at, {0, 8}),
                                    floats(at, {1, 8}),
                                    floats(at, {8, 1}),
                                    floats(at, {1, 0}),
                                    floats(at, {0, 65536}),
                                    floats(at, {1, 65536}),
                                    floats(at, {1, 65535}),
                                    floats(at, {1, 1, 1, 8}),
                                    floats(at, {32769, 1, 1, 8}),
                                    floats(at, {65537, 1, 1, 8}),
                                    floats(at, {1, 1, 1, 1, 8}),
                                    floats(at, {2, 1, 1, 1, 8}),
                                    {at, DType::f32, {8}, {0}, Device::cuda()},
                                    {at, DType::f32, {8}, {2}, Device::cuda()},
                                    {at, DType::f32, {8}, {-1}, Device::cuda()},
                                    {at, DType::i32, {8}, Device::cuda()},
                                    {at, DType::f32, {8}, Device::cuda(1)},
                                    {at, DType::f32, {8}, Device::host()}};
  std::map<Words, std::size_t> seen;
  for (std::size_t i = 0; i < tensors.size(); ++i)
    EXPECT_EQ(seen.emplace(key_of({tensors[i], std::nullopt, std::nullopt, true, 1, floats(far(2))}), i).first->second,
              i);
}

TEST(CallKeys, ScalarsAbsencesAndOverlapsCountButAddressesDoNot) {
  const Tensor x = floats(far(1)), a = floats(far(2)), y = floats(far(3));
  const std::nullopt_t none = std::nullopt;
  const std::vector<Words> keys{key_of({x, a, none, true, 1, y}),
                                key_of({x, a, none, false, 1, y}),
                                key_of({x, a, none, true, 1 + (std::int64_t{1} << 56), y}),
                                key_of({x, none, a, true, 1, y}),
                                key_of({x, none, none, true, 1, y}),
                                key_of({x, a, none, true, 1, x}),
                                key_of({x, a, none, true, 1, a}),
                                key_of({x, a, none, true, 1, floats(far(2, 16))}),
                                key_of({x, x, none, true, 1, x})};
  for (const Words& key : keys) EXPECT_EQ(std::ranges::count(keys, key), 1);
  EXPECT_EQ(key_of({y, x, none, true, 1, a}), keys[0]);
  EXPECT_EQ(key_of({x, x, none, true, 1, y}), keys[0]) << "what is only read may overlap";
}

}  // namespace
}  // namespace shapejit::testing
