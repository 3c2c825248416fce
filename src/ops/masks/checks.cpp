#include "ops/masks/checks.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace shapejit::detail::masks {
namespace {

const Types kFrames{{DType::i64, DType::i32}, "i64 or i32"};
const Types kF32{{DType::f32}, "f32"};
const Types kBool{{DType::boolean}, "bool"};
const Types kI64{{DType::i64}, "i64"};

std::int64_t pixels_in(const Dims& stack) {
  return std::accumulate(stack.begin() + 1, stack.end(), std::int64_t{1}, std::multiplies());
}

void check_stack(const char* op, const char* name, const Dims& sizes) {
  if (sizes.size() == 0) reject("{}: {} is [], but must be [objects, ...]", op, name);
  const std::int64_t pixels = pixels_in(sizes);
  if (sizes[0] > kMaxObjects || pixels > kMaxPixels || sizes[0] * pixels > kMaxElements) {
    reject("{}: {} is {}; the limits are 2^24 objects, 2^30 pixels in a mask and 2^42 in all", op, name,
           to_string(sizes));
  }
}

struct Optional {
  const char* name;
  const Tensor* tensor;  // null if absent
};

const Tensor* pointer_to(const std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

void check_apart(const char* op, Optional written, std::initializer_list<Optional> others) {
  for (const Optional& other : others) {
    if (written.tensor != nullptr && other.tensor != nullptr && may_overlap(*written.tensor, *other.tensor)) {
      reject_overlap(op, written.name, other.name,
                     written.name == std::string_view("out") && other.name == std::string_view("masks")
                         ? ", or work in place: masks is then exactly this rank's rows of out"
                         : "");
    }
  }
}

constexpr const char* kPerObject = "one for each object of all ranks";

}  // namespace

const Types kLogitsOrBits{{DType::f32, DType::bf16, DType::f16, DType::boolean, DType::u8},
                          "f32, bf16, f16, bool or u8"};

std::int64_t pixels_of(const Tensor& stack) { return pixels_in(stack.sizes()); }

Dims check_counts(const char* op, const Tensor& masks, const ObjectCounts& counts, Team team) {
  Dims sizes = masks.sizes();
  check_stack(op, "masks", sizes);
  if (!counts) {
    if (team.ranks > 1) reject("{}: num_obj_per_gpu is missing, but a group of {} ranks needs it", op, team.ranks);
    return sizes;
  }
  if (std::ssize(*counts) != team.ranks) {
    reject("{}: num_obj_per_gpu has {} entries, but must have {}: one for each rank{}", op, counts->size(), team.ranks,
           team.ranks == 1 ? ", and without a group this rank is alone" : "");
  }
  for (const std::int64_t& count : *counts) {
    if (count < 0 || count > kMaxObjects)
      reject("{}: num_obj_per_gpu[{}] is {}, but must be from 0 to 2^24", op, &count - counts->data(), count);
  }
  if (const std::int64_t own = (*counts)[static_cast<std::size_t>(team.rank)]; own != sizes[0]) {
    reject("{}: masks is {}, but num_obj_per_gpu[{}] gives this rank {} objects", op, to_string(sizes), team.rank, own);
  }
  sizes[0] = std::accumulate(counts->begin(), counts->end(), std::int64_t{0});
  check_stack(op, "the result", sizes);
  return sizes;
}

bool is_rows_of(const Tensor& part, const Tensor& whole, std::int64_t first) {
  const auto offset = static_cast<std::uintptr_t>(first * whole.strides()[0] * size_of(whole.dtype()));
  return part.dtype() == whole.dtype() &&
         reinterpret_cast<std::uintptr_t>(part.data()) == reinterpret_cast<std::uintptr_t>(whole.data()) + offset &&
         (part.sizes()[0] <= 1 || part.strides()[0] == whole.strides()[0]) &&
         std::equal(part.strides().begin() + 1, part.strides().end(), whole.strides().begin() + 1);
}

GatherMasks gathering_of(const SuppressMasks& call) {
  return {.masks = call.masks,
          .scores = call.scores,
          .num_obj_per_gpu = call.num_obj_per_gpu,
          .out = call.out,
          .out_scores = call.out_scores};
}

void check(const char* op, const GatherMasks& call, Team team) {
  const Dims sizes = check_counts(op, call.masks, call.num_obj_per_gpu, team);
  const Arguments arguments(op, {"masks", call.masks}, kFloats);
  arguments.output({"out", call.out}, kF32, sizes, "the masks of all ranks");
  if (call.scores.has_value() != call.out_scores.has_value())
    reject("{}: only one of scores and out_scores is given; pass both or neither", op);
  if (call.scores) {
    arguments.input({"scores", *call.scores}, kFloats, {call.masks.sizes()[0]}, "one for each of this rank's masks");
    arguments.output({"out_scores", *call.out_scores}, kF32, {sizes[0]}, kPerObject);
  }

  const std::int64_t first =
      team.rank == 0
          ? 0
          : std::accumulate(call.num_obj_per_gpu->begin(), call.num_obj_per_gpu->begin() + team.rank, std::int64_t{0});
  const Optional masks{"masks", &call.masks};
  const Optional scores{"scores", pointer_to(call.scores)};
  const Optional out{"out", &call.out};
  const Optional out_scores{"out_scores", pointer_to(call.out_scores)};
  if (!is_rows_of(call.masks, call.out, first)) check_apart(op, out, {masks});
  if (call.scores && !is_rows_of(*call.scores, *call.out_scores, first)) check_apart(op, out_scores, {scores});
  check_apart(op, out, {scores, out_scores});
  check_apart(op, out_scores, {masks});
}

void check(const SuppressMasks& call, Team team) {
  constexpr const char* kName = "suppress_masks";
  check(kName, gathering_of(call), team);
  const Arguments arguments(kName, {"masks", call.masks}, kFloats);
  const Dims each{call.out.sizes()[0]};
  arguments.input({"last_occluded", call.last_occluded}, kFrames, each, kPerObject);
  arguments.output({"suppressed", call.suppressed}, kBool, each, kPerObject);
  if (call.areas) arguments.output({"areas", *call.areas}, kI64, each, kPerObject);

  const Optional masks{"masks", &call.masks};
  const Optional scores{"scores", pointer_to(call.scores)};
  const Optional last{"last_occluded", &call.last_occluded};
  const Optional out{"out", &call.out};
  const Optional out_scores{"out_scores", pointer_to(call.out_scores)};
  const Optional suppressed{"suppressed", &call.suppressed};
  check_apart(kName, out, {last});
  check_apart(kName, out_scores, {last});
  check_apart(kName, suppressed, {masks, scores, last, out, out_scores});
  check_apart(kName, {"areas", pointer_to(call.areas)}, {masks, scores, last, out, out_scores, suppressed});
}

void check(const MaskIou& call) {
  constexpr const char* kName = "mask_iou";
  check_stack(kName, "a", call.a.sizes());
  check_stack(kName, "b", call.b.sizes());
  const Arguments arguments(kName, {"a", call.a}, kLogitsOrBits);
  Dims like_a = call.a.sizes();
  like_a[0] = call.b.sizes()[0];
  arguments.input({"b", call.b}, kLogitsOrBits, like_a, "its masks have the shape of a's");
  // It may overlap a and b, which have been packed by the time that it is written.
  arguments.output({"out", call.out}, kF32, {call.a.sizes()[0], call.b.sizes()[0]}, "one for each pair of masks");
}

}  // namespace shapejit::detail::masks
