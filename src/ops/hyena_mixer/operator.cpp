#include "ops/hyena_mixer/operator.hpp"

#include "core/error.hpp"
#include "op/declare.hpp"

namespace shapejit {
namespace detail::mixer {

void check_arguments(std::string_view op, const HyenaMixer& call) {
  // These keep the kernels' times and columns within 32 bits.
  constexpr std::int64_t kMostSamples = 1 << 29, kMostChannels = 1 << 26;
  const Dims &z = call.z.sizes(), &filter = call.filter.sizes();
  const std::int64_t channels = z[2] / 3, width = call.featurizer.sizes()[1];
  const char* name = call.residues ? "filter's log_poles" : "filter";
  if (z[2] % 3 != 0)
    reject("{}: z is {}, but must be [B, L, 3*D]: a gate, a key and a value for each channel", op, to_string(z));
  if (std::max(z[1], filter[1]) > kMostSamples || std::max({z[0], channels, z[0] * channels}) > kMostChannels)
    reject("{}: z is {} and {} is {}; the limits are 2^26 for B * D, and 2^29 for L and K", op, to_string(z), name,
           to_string(filter));
  if (width < 1 || width > kMostWidth)
    reject("{}: featurizer is {}, but must be [3*D, F] with 1 to {} taps", op, to_string(call.featurizer.sizes()),
           kMostWidth);
  if (filter[0] == 0 ? channels != 0 : channels % filter[0] != 0)
    reject("{}: {} is {}, but its number of rows must divide the {} channels of z {}", op, name, to_string(filter),
           channels, to_string(z));
  if (filter[1] < 1 || (call.residues && filter[1] > kMostModes))
    reject("{}: {} is {}, but each row must have {}", op, name, to_string(filter),
           call.residues ? "1 to 32 modes" : "a tap");
  if (!call.residues) return;
  if (call.filter.dtype() != DType::f32)
    reject("{}: {} is {}, but must be f32", op, name, to_string(call.filter.dtype()));
  if (call.inner && call.inner->dtype() != DType::f32)
    reject("{}: inner is {}, but the state of a modal filter must be f32", op, to_string(call.inner->dtype()));
  if (call.flip_taps) reject("{}: flip_taps is set, but a modal filter has no taps to flip; leave it out", op);
}

namespace {

void derive_keys(Keys& keys) {
  for (const char* key : {"filter_dtype", "inner_dtype"}) {
    if (keys.flag("modal") && !keys.given(key)) keys.set(key, "f32");
  }
}

// Real weights with a made-up skip would help nobody.
void infer_keys(Inference& inference) {
  if (inference.inputs().contains("filter") && !inference.inputs().contains("skip")) inference.imply("skip", "false");
}

const Declaration& kDeclaration =
    Declare<HyenaMixer>(
        "hyena_mixer",
        "D L K B=1 G=D F=3 modal=false state=false dtype=bf16|f16|f32 filter_dtype=dtype inner_dtype=dtype "
        "skip=true featurizer_bias=false mask=none|bool|u8|i8|i16|i32|i64|f32|bf16|f16|f64 "
        "flip_taps=false zigzag=true (K counts taps, or modes; with modal, the filter and inner are f32)")
        .in(&HyenaMixer::z, "z: dtype[B, L/ranks, 3*D]")
        .in(&HyenaMixer::featurizer, "featurizer: dtype|f32|bf16|f16[3*D, F]")
        .in(&HyenaMixer::filter, "filter: filter_dtype[G, K]")
        .in(&HyenaMixer::residues, "residues?modal: f32[G, K]", "one for each of the log_poles")
        .in(&HyenaMixer::skip, "skip?: dtype|f32|bf16|f16[D]")
        .in(&HyenaMixer::featurizer_bias, "featurizer_bias?: dtype|f32|bf16|f16[3*D]")
        .in(&HyenaMixer::mask, "mask?: mask[B, L/ranks]")
        .updated(&HyenaMixer::recent, "recent?state: dtype|f32|bf16|f16[B, 3*D, F-1]",
                 "the state's last rows of z, [B, 3*D, F-1]")
        .updated(&HyenaMixer::inner, "inner if recent: inner_dtype[B, D, K-if(residues, 0, 1)]",
                 "the state's last K-1 values of u, or its modes")
        .in(&HyenaMixer::flip_taps, "flip_taps")
        .in(&HyenaMixer::zigzag, "with_zigzag_splitting = zigzag")
        .out(&HyenaMixer::out, "out: dtype[B, L/ranks, D]")
        .group(&HyenaMixer::group, "B D L K F dtype zigzag residues recent")
        .sequence("L", "zigzag")
        .check([](const HyenaMixer& call, const RankInfo& /*ranks*/) { check_arguments("hyena_mixer", call); })
        .planner(prepare, plans, generic_variants)
        .reference(compare_with_reference)
        .derive_keys(derive_keys)
        .infer_keys(infer_keys)
        .make_inputs(make_inputs)
        .listed();

}  // namespace
}  // namespace detail::mixer

void hyena_mixer(Engine& engine, const HyenaMixer& call, Stream stream) {
  detail::queue(detail::mixer::kDeclaration, engine, &call, stream);
}

}  // namespace shapejit
