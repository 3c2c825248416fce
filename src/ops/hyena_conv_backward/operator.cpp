#include "ops/hyena_conv_backward/operator.hpp"

#include "op/declare.hpp"
#include "shapejit/hyena_conv.hpp"

namespace shapejit {
namespace detail::hyena_backward {
namespace {

// What holds for the forward pass's inputs and keys holds here.
const Declaration& forward() { return *find_operator("hyena_conv").declaration; }

void check(const HyenaConvBackward& call, const RankInfo& ranks) {
  if (call.grad_bias && !call.bias) reject("hyena_conv_backward: grad_bias is asked for, but there is no bias");
  const HyenaConv forward_call{.x1 = call.x1,
                               .x2 = call.x2,
                               .v = call.v,
                               .h = call.h,
                               .bias = call.bias,
                               .num_groups = call.num_groups,
                               .group_dim = call.group_dim,
                               .out = call.grad_out,
                               .sharded_filter = call.sharded_filter};
  forward().check(&forward_call, ranks);
}

void derive_keys(Keys& keys) {
  forward().derive_keys(keys);
  if (!keys.flag("bias") && !keys.given("grad_bias")) keys.set("grad_bias", "false");
}

using Backward = HyenaConvBackward;

const Declaration& kDeclaration =
    Declare<Backward>("hyena_conv_backward",
                      "D L B=1 G=D K=L dtype=bf16|f16|f32 h_dtype=dtype bias_dtype=h_dtype bias=true zigzag=true "
                      "flip_taps=false sharded_filter=false grad_x1=true|false grad_x2=true|false grad_v=true|false "
                      "grad_h=true|false grad_bias=true|false")
        .let("shares", "if(sharded_filter, ranks, 1)")
        .in(&Backward::x1, "x1: dtype[B, D, L/ranks]")
        .in(&Backward::x2, "x2: like x1", "the shape of x1")
        .in(&Backward::v, "v: like x1", "the shape of x1")
        .in(&Backward::h, "h: h_dtype[G/shares, K]", "as in the forward call")
        .in(&Backward::bias, "bias?: bias_dtype[D/shares]", "as in the forward call")
        .in(&Backward::grad_out, "grad_out: dtype[B, L/ranks, D]", "the shape of the forward call's result")
        .in(&Backward::num_groups, "num_groups = G")
        .in(&Backward::group_dim, "group_dim = max(D/G, 1)")
        .in(&Backward::zigzag, "with_zigzag_splitting = zigzag")
        .in(&Backward::flip_taps, "flip_taps")
        .in(&Backward::sharded_filter, "sharded_filter")
        .out(&Backward::grad_x1, "grad_x1?grad_x1: like x1", "the shape of x1")
        .out(&Backward::grad_x2, "grad_x2?grad_x2: like x1", "the shape of x1")
        .out(&Backward::grad_v, "grad_v?grad_v: like x1", "the shape of x1")
        .out(&Backward::grad_h, "grad_h?grad_h: like h", "the shape of h")
        .out(&Backward::grad_bias, "grad_bias?grad_bias: like bias", "the shape of bias")
        .group(&Backward::group, "B D L G K dtype zigzag sharded_filter grad_x1 grad_x2 grad_v grad_h grad_bias")
        .sequence("L", "zigzag")
        .check(check)
        .planner(prepare, plans, generic_variants)
        .reference(compare_with_reference)
        .derive_keys(derive_keys)
        .infer_keys([](Inference& inference) { forward().infer_keys(inference); })
        .make_inputs([](const Keys& keys, Arrays& inputs, std::mt19937_64& random) {
          forward().make_inputs(keys, inputs, random);
        })
        .listed();

}  // namespace
}  // namespace detail::hyena_backward

void hyena_conv_backward(Engine& engine, const HyenaConvBackward& call, Stream stream) {
  detail::queue(detail::hyena_backward::kDeclaration, engine, &call, stream);
}

}  // namespace shapejit
