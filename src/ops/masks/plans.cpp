#include "ops/masks/operator.hpp"

namespace shapejit::detail::masks {
namespace {

class Builder {
 public:
  Builder(const Problem& problem, const std::string& name) : problem_(problem), plan_{.name = name} {
    plan_.generic = name == "generic";
  }

  Plan gather_masks() && {
    if (grouped()) {
      gather();
    } else {
      pack(&LaunchArgs::a, problem_.dtype, {.copy = copies() ? kCopyAll : kCopyNone});
    }
    return std::move(plan_);
  }

  Plan sift_and_fill() && {
    gather_and_pack({.copy = first_copy(), .bits = true});
    sift();
    return std::move(plan_);
  }

  Plan multiply_and_finish() && {
    gather_and_pack({.copy = first_copy(), .bits = true, .for_product = true, .clears = true});
    if (plan_.name == "screen") screen();
    pairs(&LaunchArgs::a);
    finish();
    return std::move(plan_);
  }

  Plan mask_iou() && {
    pack(&LaunchArgs::a, problem_.dtype, {.bits = true, .for_product = true, .clears = true});
    pack(&LaunchArgs::b, problem_.other_dtype, {.bits = true, .for_product = true});
    pairs(&LaunchArgs::b);
    return std::move(plan_);
  }

  Plan nms_masks() && {
    pack(&LaunchArgs::a, problem_.dtype, {.bits = true, .for_product = true, .clears = true});
    add_sorting(plan_, &LaunchArgs::sorting);
    multiply(spec("masks/conflicts", {}, 1),
             {field(&LaunchArgs::a) / kBits, &LaunchArgs::sums, &LaunchArgs::sorting, &LaunchArgs::least_iou});
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = built_in_spec("masks/greedy", {}),
                              .blocks = in_field(field(&LaunchArgs::sorting) / &Sorting::count, kMostSorted),
                              .threads = kThreads,
                              .arguments = {&LaunchArgs::keep, &LaunchArgs::sorting, &LaunchArgs::score_threshold}}));
    return std::move(plan_);
  }

 private:
  struct Packing {
    int copy = kCopyNone;
    bool bits = false;
    bool for_product = false;
    bool clears = false;  // the sums of shared tiles
  };

  static constexpr auto kBits = &Operand::bits;

  [[nodiscard]] bool grouped() const { return problem_.ranks > 1; }
  [[nodiscard]] bool copies() const { return !grouped() && !problem_.in_place; }
  [[nodiscard]] int first_copy() const {
    return !copies() ? kCopyNone : problem_.other_dtype == DType::f32 ? kCopySafe : kCopyAsIs;
  }
  [[nodiscard]] Constant out_type() const { return {"Out", problem_.other_dtype}; }
  [[nodiscard]] Constant prompts() const { return {"kPrompts", problem_.prompted}; }

  [[nodiscard]] KernelSpec spec(const char* name, std::vector<Constant> constants, int width) const {
    constants.push_back({"kPixels", plan_.generic ? abi::kDynamic : abi::i64{problem_.pixels}});
    constants.push_back({"kWidth", width});
    return built_in_spec(name, std::move(constants));
  }

  void gather() {
    const SizeExpr payload = in_field(&LaunchArgs::longest);
    SizeExpr blocks = in_field(&LaunchArgs::longest, abi::kPartBytes);
    blocks.factor = problem_.ranks;
    const auto what_it_has = [dtype = problem_.dtype](const void* erased, int from, int /*to*/, std::int64_t begin,
                                                      std::int64_t end) {
      const auto& args = *static_cast<const LaunchArgs*>(erased);
      const std::int64_t objects = args.shares.first[from + 1] - args.shares.first[from];
      return std::clamp(payload_bytes(args, dtype, objects), begin, end) - begin;
    };
    plan_.steps.emplace_back(dependent_and_capped(
        {.spec =
             spec("masks/gather", {{"T", problem_.dtype}, out_type(), {"kRanks", int{problem_.ranks}}}, problem_.width),
         .blocks = blocks,
         .threads = kGatherThreads,
         .arguments = {&LaunchArgs::out, &LaunchArgs::own_masks, field(&LaunchArgs::objects) / &Objects::out_scores,
                       &LaunchArgs::own_scores, &LaunchArgs::shares},
         .payload = payload,
         .pipelined = true,
         .traffic = what_it_has}));
  }

  void pack(FieldOf<Operand> operand, DType dtype, const Packing& packing) {
    if (packing.bits) {
      plan_.scratch.push_back({operand / kBits / &Bits::steps, in_field(operand / &Operand::steps_bytes)});
      if (packing.for_product) plan_.scratch.push_back({&LaunchArgs::margin, {.factor = kOverread * kStepBytes}});
      plan_.scratch.push_back({operand / kBits / &Bits::areas, in_field(operand / &Operand::areas_bytes)});
    }
    plan_.steps.emplace_back(dependent_and_capped(
        {.spec = spec("masks/pack",
                      {{"T", dtype},
                       {"kCopy", packing.copy},
                       {"kBits", packing.bits},
                       {"kHalves", problem_.task == Task::suppress}},
                      problem_.width),
         .blocks = in_field(operand / &Operand::pack_blocks),
         .threads = kThreads,
         .arguments = {&LaunchArgs::out, operand / &Operand::stack, operand / kBits,
                       packing.clears ? &LaunchArgs::sums : &LaunchArgs::no_sums, &LaunchArgs::objects}}));
  }

  void gather_and_pack(const Packing& packing) {
    if (grouped()) gather();
    pack(&LaunchArgs::a, grouped() ? problem_.other_dtype : problem_.dtype, packing);
  }

  // Such a kernel touches no pixels, so one width serves all.
  void multiply(KernelSpec kernel, std::vector<Field> arguments) {
    plan_.scratch.push_back({field(&LaunchArgs::sums) / &Sums::data, in_field(&LaunchArgs::sums_bytes)});
    plan_.steps.emplace_back(dependent_and_capped({.spec = std::move(kernel),
                                                   .blocks = in_field(&LaunchArgs::pairs_blocks),
                                                   .threads = kThreads,
                                                   .arguments = std::move(arguments),
                                                   .blocks_per_multiprocessor = 1}));
  }

  void pairs(FieldOf<Operand> second) {
    multiply(
        spec("masks/pairs", {{"kSuppress", problem_.task == Task::suppress}, prompts()}, 1),
        {&LaunchArgs::ious, field(&LaunchArgs::a) / kBits, second / kBits, &LaunchArgs::sums, &LaunchArgs::objects});
  }

  void screen() {
    plan_.scratch.push_back({field(&LaunchArgs::objects) / &Objects::undecided, {.factor = sizeof(abi::u32)}});
    plan_.steps.emplace_back(
        dependent_and_capped({.spec = spec("masks/screen", {prompts()}, 1),
                              .blocks = in_field(field(&LaunchArgs::out) / &Stack::count),
                              .threads = kThreads,
                              .arguments = {field(&LaunchArgs::a) / kBits, &LaunchArgs::objects}}));
  }

  // The last launch, which writes what `pack` left.
  KernelStep writing(const char* name, CountField blocks, std::vector<Constant> constants) const {
    const bool puts_off = first_copy() == kCopySafe;
    constants.insert(constants.end(), {{"T", puts_off ? problem_.dtype : problem_.other_dtype},
                                       out_type(),
                                       {"kCopy", puts_off ? kCopySafe : kCopyNone}});
    return dependent_and_capped({.spec = spec(name, std::move(constants), problem_.width),
                                 .blocks = in_field(blocks),
                                 .threads = kThreads,
                                 .arguments = {&LaunchArgs::out, field(&LaunchArgs::a) / &Operand::stack,
                                               field(&LaunchArgs::a) / kBits, &LaunchArgs::objects}});
  }

  void sift() { plan_.steps.emplace_back(writing("masks/sift", &LaunchArgs::sift_blocks, {prompts()})); }
  void finish() { plan_.steps.emplace_back(writing("masks/finish", field(&LaunchArgs::a) / &Operand::segments, {})); }

  const Problem& problem_;
  Plan plan_;
};

}  // namespace

std::vector<Plan> plans(const Problem& problem, Arch /*arch*/) {
  const auto named = [&](const char* name) { return Builder(problem, name); };
  if (problem.task == Task::gather) return {named("direct").gather_masks(), named("generic").gather_masks()};
  if (problem.task == Task::iou) return {named("product").mask_iou(), named("generic").mask_iou()};
  if (problem.task == Task::nms) return {named("product").nms_masks(), named("generic").nms_masks()};

  if (!problem.few)
    return {named("screen").multiply_and_finish(), named("product").multiply_and_finish(),
            named("generic").multiply_and_finish()};
  return {named("sift").sift_and_fill(), named("product").multiply_and_finish(), named("generic").sift_and_fill()};
}

std::vector<Problem> generic_variants(const Problem& problem) {
  const bool may_be_in_place = problem.ranks == 1 && problem.dtype == problem.other_dtype &&
                               (problem.task == Task::gather || problem.task == Task::suppress);
  std::vector<Problem> all(may_be_in_place ? 8 : 4, problem);
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].pixels = 4;
    all[i].width = (i & 1) == 0 ? 4 : 1;
    all[i].few = (i & 2) == 0;
    all[i].in_place = (i & 4) != 0;
  }
  return all;
}

}  // namespace shapejit::detail::masks
