#include <cmath>

#include "core/error.hpp"
#include "op/declare.hpp"
#include "ops/hyena_conv/plans.hpp"
#include "ops/hyena_conv/reference.hpp"

namespace shapejit {
namespace detail::hyena {
namespace {

void check(const HyenaConv& call, const RankInfo& ranks) {
  // These keep the kernels' numbers of rows, tiles and halo samples within 32 bits.
  constexpr std::int64_t kMostRows = 1 << 23, kMostSamples = 1 << 27, kMostElements = std::int64_t{1} << 37;
  const Dims& sizes = call.x1.sizes();
  if (std::max({sizes[0], sizes[1], sizes[0] * sizes[1]}) > kMostRows || sizes[2] > kMostSamples / ranks.ranks ||
      call.x1.elements() > kMostElements) {
    reject("hyena_conv: x1 is {}; the limits are 2^23 for B * D, 2^27 samples over all ranks and 2^37 elements",
           to_string(sizes));
  }
  if (call.num_groups < 0 || call.group_dim < 1 || sizes[1] % call.group_dim != 0 ||
      sizes[1] / call.group_dim != call.num_groups) {
    reject(
        "hyena_conv: num_groups is {} and group_dim is {}, but they must be counts whose product is the {} channels of "
        "x1 {}",
        call.num_groups, call.group_dim, sizes[1], to_string(sizes));
  }
  if (call.sharded_filter && call.num_groups % ranks.ranks != 0) {
    reject(
        "hyena_conv: with sharded_filter, num_groups must be a multiple of the {} ranks, but is {}; pass the whole "
        "filter instead",
        ranks.ranks, call.num_groups);
  }
}

void derive_keys(Keys& keys) {
  if (keys["G"] == 0 ? keys["D"] != 0 : keys["D"] == 0 || keys["D"] % keys["G"] != 0)
    reject("hyena_conv: D is {}, but must be a positive multiple of G, which is {}", keys["D"], keys["G"]);
}

// A real filter with a made-up bias would help nobody.
void infer_keys(Inference& inference) {
  if (inference.inputs().contains("h") && !inference.inputs().contains("bias")) inference.imply("bias", "false");
}

void make_inputs(const Keys& keys, Arrays& inputs, std::mt19937_64& random) {
  provide_noise(keys, inputs, "h", 1 / std::sqrt(std::max<std::int64_t>(std::min(keys["K"], keys["L"]), 1)), random);
}

const Declaration& kDeclaration =
    Declare<HyenaConv>("hyena_conv",
                       "D L B=1 G=D K=L dtype=bf16|f16|f32 h_dtype=dtype bias=true zigzag=true flip_taps=false "
                       "sharded_filter=false")
        .let("shares", "if(sharded_filter, ranks, 1)")
        .in(&HyenaConv::x1, "x1: dtype[B, D, L/ranks]")
        .in(&HyenaConv::x2, "x2: like x1", "the shape of x1")
        .in(&HyenaConv::v, "v: like x1", "the shape of x1")
        .in(&HyenaConv::h, "h: h_dtype[G/shares, K]",
            "a filter for each group, or this rank's share with sharded_filter")
        .in(&HyenaConv::bias, "bias?: h_dtype|f32|bf16|f16[D/shares]",
            "one for each channel, or this rank's share with sharded_filter")
        .in(&HyenaConv::num_groups, "num_groups = G")
        .in(&HyenaConv::group_dim, "group_dim = max(D/G, 1)")
        .in(&HyenaConv::zigzag, "with_zigzag_splitting = zigzag")
        .in(&HyenaConv::flip_taps, "flip_taps")
        .in(&HyenaConv::sharded_filter, "sharded_filter")
        .out(&HyenaConv::out, "out: dtype[B, L/ranks, D]", "the channels come last")
        .group(&HyenaConv::group, "B D L G K dtype zigzag sharded_filter")
        .sequence("L", "zigzag")
        .check(check)
        .planner(prepare, plans, generic_variants)
        .reference(compare_with_reference)
        .derive_keys(derive_keys)
        .infer_keys(infer_keys)
        .make_inputs(make_inputs)
        .listed();

}  // namespace
}  // namespace detail::hyena

void hyena_conv(Engine& engine, const HyenaConv& call, Stream stream) {
  detail::queue(detail::hyena::kDeclaration, engine, &call, stream);
}

}  // namespace shapejit
