#include "ops/hyena_conv/checks.hpp"

#include "core/error.hpp"
#include "ops/arguments.hpp"

namespace shapejit::detail::hyena {
namespace {

// These keep the kernels' numbers of rows, tiles and halo samples within 32 bits.
constexpr std::int64_t kMostRows = std::int64_t{1} << 23;
constexpr std::int64_t kMostElements = std::int64_t{1} << 37;

void check_activations(const HyenaConv& call, const Arguments& arguments, int ranks) {
  const Dims& sizes = call.x1.sizes();
  if (sizes.size() != 3) reject("{}: x1 is {}, but must be [B, D, l]", kName, to_string(sizes));
  if (sizes[0] > kMostRows || sizes[1] > kMostRows || sizes[0] * sizes[1] > kMostRows ||
      sizes[2] > (std::int64_t{1} << kMostLengthBits) / ranks || call.x1.elements() > kMostElements) {
    reject("{}: x1 is {}; the limits are 2^23 for B * D, 2^27 samples over all ranks and 2^37 elements", kName,
           to_string(sizes));
  }
  for (const Named other : {Named{"x2", call.x2}, Named{"v", call.v}}) {
    check_like(kName, other, {"x1", call.x1});
    arguments.input(other, kFloats, sizes, "the shape of x1");
  }
  if (ranks > 1 && call.zigzag && sizes[2] % 2 != 0) {
    reject(
        "{}: x1 is {}, but in zigzag a rank holds two equal chunks, so its length must be even; pad the sequence to a "
        "multiple of {}, or split it plainly",
        kName, to_string(sizes), 2 * ranks);
  }
}

void check_filters(const HyenaConv& call, const Arguments& arguments, int ranks) {
  const std::int64_t channels = call.x1.sizes()[1];
  if (call.num_groups < 0 || call.group_dim < 1 || channels % call.group_dim != 0 ||
      channels / call.group_dim != call.num_groups) {
    reject(
        "{}: num_groups is {} and group_dim is {}, but they must be counts whose product is the {} channels of x1 {}",
        kName, call.num_groups, call.group_dim, channels, to_string(call.x1.sizes()));
  }
  const int shares = call.sharded_filter ? ranks : 1;
  if (call.num_groups % shares != 0) {
    reject(
        "{}: with sharded_filter, num_groups must be a multiple of the {} ranks, but is {}; pass the whole filter "
        "instead",
        kName, ranks, call.num_groups);
  }
  if (call.h.sizes().size() != 2)
    reject("{}: h is {}, but must be [{}, K]", kName, to_string(call.h.sizes()), call.num_groups / shares);
  arguments.input({"h", call.h}, kFloats, {call.num_groups / shares, call.h.sizes()[1]},
                  shares == 1 ? "a filter for each group" : "this rank's share of the filters");
  if (call.bias) {
    arguments.input({"bias", *call.bias}, kFloats, {channels / shares},
                    shares == 1 ? "one for each channel" : "this rank's share of the channels");
  }
}

}  // namespace

void check(const HyenaConv& call, int ranks) {
  const Arguments arguments(kName, {"x1", call.x1}, kFloats);
  check_activations(call, arguments, ranks);
  check_filters(call, arguments, ranks);
  const Dims& sizes = call.x1.sizes();
  check_like(kName, {"out", call.out}, {"x1", call.x1});
  arguments.output({"out", call.out}, kFloats, {sizes[0], sizes[2], sizes[1]}, "the channels come last");
  for (const Named input : {Named{"x1", call.x1}, Named{"x2", call.x2}, Named{"v", call.v}, Named{"h", call.h},
                            Named{"bias", call.bias ? *call.bias : call.h}}) {
    if (may_overlap(call.out, input.tensor)) reject_overlap(kName, "out", input.name);
  }
}

}  // namespace shapejit::detail::hyena
