#include "ops/hyena_mixer_backward/operator.hpp"

#include "core/error.hpp"
#include "op/declare.hpp"

namespace shapejit {
namespace detail::mixer_backward {
namespace {

using Gradients = HyenaMixerBackward;

void check(const Gradients& call, const RankInfo& /*ranks*/) {
  mixer::check_arguments("hyena_mixer_backward", forward_of(call, call.grad_out));
  for (const auto& [name, is_lone] :
       {std::pair("residues", call.grad_residues && !call.residues), std::pair("skip", call.grad_skip && !call.skip),
        std::pair("featurizer_bias", call.grad_featurizer_bias && !call.featurizer_bias)}) {
    if (is_lone) reject("hyena_mixer_backward: grad_{0} is asked for, but there is no {0}; leave it out", name);
  }
}

void derive_keys(Keys& keys) {
  if (keys.flag("modal") && !keys.given("filter_dtype")) keys.set("filter_dtype", "f32");
  for (const auto& [given, gradient] : {std::pair("modal", "grad_residues"), std::pair("skip", "grad_skip"),
                                        std::pair("featurizer_bias", "grad_featurizer_bias")}) {
    if (!keys.flag(given) && !keys.given(gradient)) keys.set(gradient, "false");
  }
}

const Declaration& kDeclaration =
    Declare<Gradients>(
        "hyena_mixer_backward",
        "D L K B=1 G=D F=3 modal=false dtype=bf16|f16|f32 featurizer_dtype=dtype filter_dtype=dtype skip_dtype=dtype "
        "featurizer_bias_dtype=dtype skip=true featurizer_bias=false mask=none|bool|u8|i8|i16|i32|i64|f32|bf16|f16|f64 "
        "flip_taps=false zigzag=true grad_z=true|false grad_featurizer=true|false grad_filter=true|false "
        "grad_residues=true|false grad_skip=true|false grad_featurizer_bias=true|false "
        "(K counts taps, or modes; by default, every argument that is there gets its gradient)")
        .in(&Gradients::z, "z: dtype[B, L/ranks, 3*D]")
        .in(&Gradients::featurizer, "featurizer: featurizer_dtype[3*D, F]")
        .in(&Gradients::filter, "filter: filter_dtype[G, K]")
        .in(&Gradients::residues, "residues?modal: f32[G, K]", "one for each of the log_poles")
        .in(&Gradients::skip, "skip?: skip_dtype[D]")
        .in(&Gradients::featurizer_bias, "featurizer_bias?: featurizer_bias_dtype[3*D]")
        .in(&Gradients::mask, "mask?: mask[B, L/ranks]")
        .in(&Gradients::grad_out, "grad_out: dtype[B, L/ranks, D]")
        .in(&Gradients::flip_taps, "flip_taps")
        .in(&Gradients::zigzag, "with_zigzag_splitting = zigzag")
        .out(&Gradients::grad_z, "grad_z?grad_z: like z")
        .out(&Gradients::grad_featurizer, "grad_featurizer?grad_featurizer: like featurizer")
        .out(&Gradients::grad_filter, "grad_filter?grad_filter: like filter")
        .out(&Gradients::grad_residues, "grad_residues?grad_residues: like residues")
        .out(&Gradients::grad_skip, "grad_skip?grad_skip: like skip")
        .out(&Gradients::grad_featurizer_bias, "grad_featurizer_bias?grad_featurizer_bias: like featurizer_bias")
        .group(&Gradients::group,
               "B D L K F dtype zigzag residues grad_z grad_featurizer grad_filter grad_residues grad_skip "
               "grad_featurizer_bias")
        .sequence("L", "zigzag")
        .check(check)
        .planner(prepare, plans, generic_variants)
        .reference(compare_with_reference)
        .derive_keys(derive_keys)
        .make_inputs(mixer::make_inputs)
        .listed();

}  // namespace
}  // namespace detail::mixer_backward

void hyena_mixer_backward(Engine& engine, const HyenaMixerBackward& call, Stream stream) {
  detail::queue(detail::mixer_backward::kDeclaration, engine, &call, stream);
}

}  // namespace shapejit
