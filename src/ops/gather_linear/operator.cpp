#include "ops/gather_linear/operator.hpp"

#include <cmath>

#include "op/declare.hpp"

namespace shapejit {
namespace detail::linear {
namespace {

// Real weights with a made-up bias would help nobody.
void infer_keys(Inference& inference) {
  if (inference.inputs().contains("weight") && !inference.inputs().contains("bias")) inference.imply("bias", "false");
}

void make_inputs(const Keys& keys, Arrays& inputs, std::mt19937_64& random) {
  provide_noise(keys, inputs, "x", 1, random);
  provide_noise(keys, inputs, "weight", 1 / std::sqrt(std::max(1.0, static_cast<double>(keys["R"] * keys["H"]))),
                random);
}

const Declaration& kDeclaration = Declare<GatherLinear>("gather_linear", "R B H K dtype=f32|bf16|f16 bias=true")
                                      .in(&GatherLinear::x, "x: dtype[R@ranks, B, H]")
                                      .in(&GatherLinear::weight, "weight: dtype[K, R*H]")
                                      .in(&GatherLinear::bias, "bias?: dtype[K]")
                                      .out(&GatherLinear::out, "out: dtype[B, K]")
                                      .may_overlap("out", "x weight bias")
                                      .group(&GatherLinear::group, "B H dtype")
                                      .planner(prepare, plans, generic_variants)
                                      .reference(compare_with_reference)
                                      .infer_keys(infer_keys)
                                      .make_inputs(make_inputs)
                                      .listed();

}  // namespace
}  // namespace detail::linear

[[gnu::hot]] void gather_linear(Engine& engine, const GatherLinear& call, Stream stream) {
  detail::queue(detail::linear::kDeclaration, engine, &call, stream);
}

}  // namespace shapejit
