#include "ops/masks/operator.hpp"

#include <numeric>

#include "core/error.hpp"
#include "op/declare.hpp"

namespace shapejit {
namespace detail::masks {
namespace {

// These keep the kernels' counts of pixels and of jobs within 32 bits.
constexpr std::int64_t kMaxObjects = 1 << 24, kMaxPixels = 1 << 30, kMaxElements = std::int64_t{1} << 42;

constexpr const char* kPerObject = "one for each object of all ranks";

void check_stack(const char* op, const char* name, const Dims& sizes) {
  if (sizes.size() == 0) reject("{}: {} is [], but must be [objects, ...]", op, name);
  const std::int64_t pixels = pixels_in(sizes);
  if (sizes[0] > kMaxObjects || pixels > kMaxPixels || sizes[0] * pixels > kMaxElements)
    reject("{}: {} is {}; the limits are 2^24 objects, 2^30 pixels in a mask and 2^42 in all", op, name,
           to_string(sizes));
}

// Returns the sizes of all ranks' masks together.
Dims check_counts(const char* op, Dims sizes, const ObjectCounts& counts, const RankInfo& ranks) {
  check_stack(op, "masks", sizes);
  if (!counts && ranks.ranks > 1)
    reject("{}: num_obj_per_gpu is missing, but a group of {} ranks needs it", op, ranks.ranks);
  if (!counts) return sizes;
  if (std::ssize(*counts) != ranks.ranks) {
    reject("{}: num_obj_per_gpu has {} entries, but must have {}: one for each rank{}", op, counts->size(), ranks.ranks,
           ranks.ranks == 1 ? ", and without a group this rank is alone" : "");
  }
  for (const std::int64_t& count : *counts) {
    if (count < 0 || count > kMaxObjects)
      reject("{}: num_obj_per_gpu[{}] is {}, but must be from 0 to 2^24", op, &count - counts->data(), count);
  }
  if (const std::int64_t own = (*counts)[static_cast<std::size_t>(ranks.rank)]; own != sizes[0])
    reject("{}: masks is {}, but num_obj_per_gpu[{}] gives this rank {} objects", op, to_string(sizes), ranks.rank,
           own);
  sizes[0] = std::accumulate(counts->begin(), counts->end(), std::int64_t{0});
  check_stack(op, "the result", sizes);
  return sizes;
}

std::int64_t first_object(const ObjectCounts& counts, const RankInfo& ranks) {
  return counts ? std::accumulate(counts->begin(), counts->begin() + ranks.rank, std::int64_t{0}) : 0;
}

// The objects are dealt out as evenly as can be, the larger shares first, but for rank 0's `own`.
void deal_objects(Keys& keys) {
  const std::int64_t all = keys["N"], ranks = keys.ranks().ranks;
  std::vector<std::int64_t> counts{keys.given("own") && !keys.is_whole() ? keys["own"] : (all + ranks - 1) / ranks};
  if (counts[0] > all)
    reject("{}: own is {}, but all ranks hold only N = {}", keys.op(), counts[0], counted(all, "object"));
  for (int rank = 1; rank < ranks; ++rank) counts.push_back((all - counts[0] + ranks - 1 - rank) / (ranks - 1));
  keys.set("own", std::to_string(counts[static_cast<std::size_t>(keys.ranks().rank)]));
  keys.set_list("num_obj_per_gpu", counts);
}

// A rank's share matters to its plans only through its views.
template <class Struct>
void drop_share(const Struct& /*call*/, const RankInfo& ranks, Shape& shape) {
  const bool has_view = shape.contains("masks.strides") || shape.contains("masks.offset");
  if (ranks.ranks == 1 || !has_view) shape.erase("own");
}

void infer_objects(Inference& inference) {
  if (inference.inputs().contains("masks"))
    inference.imply("N", std::to_string(inference.inputs().at("masks").sizes()[0]));
}

// What gather_masks and suppress_masks have in common, but for their outputs.
template <class Struct>
Declare<Struct> gathering(const char* name, const std::string& more_keys) {
  const auto masks_in_place = +[](const Struct& call, const RankInfo& ranks) {
    return is_rows_of(call.masks, call.out, first_object(call.num_obj_per_gpu, ranks));
  };
  const auto scores_in_place = +[](const Struct& call, const RankInfo& ranks) {
    return is_rows_of(*call.scores, *call.out_scores, first_object(call.num_obj_per_gpu, ranks));
  };
  return Declare<Struct>(name, "N H=288 W=288 dtype=f32|bf16|f16 own? scores=true" + more_keys)
      .let("N", "if(num_obj_per_gpu, sum(num_obj_per_gpu), own)")
      .rest("H W")
      .in(&Struct::masks, "masks: dtype[own, ...]")
      .in(&Struct::scores, "scores?: dtype|f32|bf16|f16[own]", "one for each of this rank's masks")
      .in(&Struct::num_obj_per_gpu, "num_obj_per_gpu?")
      .in_place("out", "masks", masks_in_place, "work in place: masks is then exactly this rank's rows of out")
      .in_place("out_scores", "scores", scores_in_place, "make scores exactly this rank's rows of it")
      .group(&Struct::group, "num_obj_per_gpu ... dtype scores")
      .check([name](const Struct& call, const RankInfo& ranks) {
        check_counts(name, call.masks.sizes(), call.num_obj_per_gpu, ranks);
      })
      .derive_keys(deal_objects)
      .other_keys(nullptr, drop_share<Struct>)
      .infer_keys(infer_objects)
      .make_inputs(make_discs);
}

const Declaration& kGather = gathering<GatherMasks>("gather_masks", "")
                                 .out(&GatherMasks::out, "out: f32[N, ...]", "the masks of all ranks")
                                 .out(&GatherMasks::out_scores, "out_scores if scores: f32[N]", kPerObject)
                                 .planner(prepare_gathering, plans, generic_variants)
                                 .reference(compare_gathering)
                                 .listed();

// The threshold, the direction, last_occluded and prompts are each rank's own affair: they do not change what crosses.
const Declaration& kSuppress = gathering<SuppressMasks>("suppress_masks", " threshold=0.7 reverse=false prompts=false")
                                   .in(&SuppressMasks::last_occluded, "last_occluded: i64|i32[N]", kPerObject)
                                   .in(&SuppressMasks::iou_threshold, "iou_threshold = threshold")
                                   .in(&SuppressMasks::reverse, "reverse")
                                   .in(&SuppressMasks::prompts, "prompts?: i64|i32[N]", kPerObject)
                                   .out(&SuppressMasks::out, "out: f32|bf16|f16[N, ...]", "the masks of all ranks")
                                   .out(&SuppressMasks::out_scores, "out_scores if scores: f32[N]", kPerObject)
                                   .out(&SuppressMasks::suppressed, "suppressed: bool[N]", kPerObject)
                                   .out(&SuppressMasks::areas, "areas?: i64[N]", kPerObject)
                                   .planner(prepare_suppression, plans, generic_variants)
                                   .reference(compare_suppression)
                                   .listed();

void check_stacks(const MaskIou& call, const RankInfo& /*ranks*/) {
  check_stack("mask_iou", "a", call.a.sizes());
  check_stack("mask_iou", "b", call.b.sizes());
}

// A type that the user gives is for both stacks. Otherwise each keeps its own: rounding to the other's f16 would turn
// faint pixels off.
void infer_stack_types(Inference& inference) {
  if (const auto dtype = inference.given("dtype")) inference.imply("b_dtype", *dtype);
}

const Declaration& kIou = Declare<MaskIou>("mask_iou", "N M H=288 W=288 dtype=f32|bf16|f16|bool|u8 b_dtype=dtype")
                              .rest("H W")
                              .in(&MaskIou::a, "a: dtype[N, ...]")
                              .in(&MaskIou::b, "b: b_dtype[M, ...]", "its masks have the shape of a's")
                              .out(&MaskIou::out, "out: f32[N, M]", "one for each pair of masks")
                              .may_overlap("out", "a b")  // they have been packed by the time that it is written
                              .check(check_stacks)
                              .planner(prepare_iou, plans, generic_variants)
                              .reference(compare_iou)
                              .infer_keys(infer_stack_types)
                              .make_inputs(make_discs)
                              .listed();

void check_detections(const NmsMasks& call, const RankInfo& /*ranks*/) {
  check_stack("nms_masks", "masks", call.masks.sizes());
  check_sortable("nms_masks", call.masks);
}

const Declaration& kNms =
    Declare<NmsMasks>("nms_masks", "N H=288 W=288 dtype=f32|bf16|f16|bool|u8 score_threshold=0 iou_threshold=0.5")
        .rest("H W")
        .in(&NmsMasks::masks, "masks: dtype[N, ...]")
        .in(&NmsMasks::scores, "scores: f32|bf16|f16[N]", kPerMask)
        .in(&NmsMasks::score_threshold, "score_threshold")
        .in(&NmsMasks::iou_threshold, "iou_threshold")
        .out(&NmsMasks::keep, "keep: bool[N]", kPerMask)
        .check(check_detections)
        .planner(prepare_nms, plans, generic_variants)
        .reference(compare_nms)
        .make_inputs(make_discs)
        .listed();

}  // namespace
}  // namespace detail::masks

void gather_masks(Engine& engine, const GatherMasks& call, Stream stream) {
  detail::queue(detail::masks::kGather, engine, &call, stream);
}

void suppress_masks(Engine& engine, const SuppressMasks& call, Stream stream) {
  detail::queue(detail::masks::kSuppress, engine, &call, stream);
}

void mask_iou(Engine& engine, const MaskIou& call, Stream stream) {
  detail::queue(detail::masks::kIou, engine, &call, stream);
}

void nms_masks(Engine& engine, const NmsMasks& call, Stream stream) {
  detail::queue(detail::masks::kNms, engine, &call, stream);
}

Dims gathered_sizes(const Tensor& masks, const ObjectCounts& num_obj_per_gpu, const Group* group, const char* op) {
  return detail::masks::check_counts(op, masks.sizes(), num_obj_per_gpu, detail::rank_info_of(group));
}

}  // namespace shapejit
