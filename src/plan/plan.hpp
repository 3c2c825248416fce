// A plan is plain data that says how to carry out one problem. Making one touches no GPU.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "common/abi.cuh"
#include "common/flow_abi.cuh"
#include "plan/field.hpp"
#include "shapejit/kernel.hpp"

namespace shapejit::detail {

// A factor times the product of some fields, each divided and rounded up.
struct SizeExpr {
  struct Term {
    CountField field;
    std::int64_t per = 1;
  };

  std::int64_t factor = 1;
  std::vector<Term> terms{};

  // This times ceil(field / per).
  [[nodiscard]] SizeExpr times(CountField field, std::int64_t per = 1) const;

  // The same for a size that is `fixed`, unless that is abi::kDynamic.
  [[nodiscard]] SizeExpr times(std::int64_t fixed, CountField field, std::int64_t per = 1) const;

  // Throws if no memory could hold so much.
  [[nodiscard]] std::int64_t in(const void* args) const;
};

inline SizeExpr in_field(CountField field, std::int64_t per = 1) { return SizeExpr().times(field, per); }

// The bytes that cross from one rank to another for the payload's bytes from `begin` up to `end`. They start the slot.
using Traffic = std::function<std::int64_t(const void* args, int from, int to, std::int64_t begin, std::int64_t end)>;

// For a user's kernel, whose geometry is any expression, and whose parameters are known only once it is loaded. Both
// functions may throw. A plan that has one cannot be appended to another.
struct CustomLaunch {
  std::function<Launch(const void* args)> geometry;
  std::function<std::vector<std::size_t>(const void* args, std::span<const Parameter> parameters)> argument_offsets;
  bool takes_peers = false;  // so it is one of its group's launches
};

// After `arguments` and `literals`, the kernel may declare an abi::Peers and an abi::Flow. With no blocks, and no
// payload, it is not launched.
struct KernelStep {
  KernelSpec spec;
  SizeExpr blocks;
  unsigned threads;
  std::size_t shared_bytes = 0;
  std::vector<Field> arguments;
  std::vector<std::int64_t> literals{};

  // The most bytes that any rank sends to each rank. The kernel is launched once for each piece that fills a slot, or,
  // if it is a Pipeline with `threads` workers, once for all.
  std::optional<SizeExpr> payload{};
  bool pipelined = false;
  std::int64_t piece_unit = 1;  // a power of two: the payload is cut only at multiples of so many bytes
  Traffic traffic{};            // unless every rank sends all of it to every other

  // For a kernel that does all its work on however many blocks it gets: the most to launch, or 0 for no limit.
  int blocks_per_multiprocessor = 0;
  std::int64_t most_blocks = 0;

  bool dependent = false;  // it calls wait_for_predecessor(), so it may start early

  std::optional<CustomLaunch> custom{};  // in place of all but `spec`

  [[nodiscard]] unsigned block_threads() const { return threads + (pipelined ? abi::kSignalThreads : 0); }

  [[nodiscard]] std::int64_t crossing(const void* args, int from, int to, std::int64_t begin, std::int64_t end) const {
    return traffic ? traffic(args, from, to, begin, end) : end - begin;
  }
};

// The last two axes of each view act as one.
struct MatmulStep {
  DType dtype;
  FieldOf<abi::View> out, x, weight;
  std::optional<FieldOf<abi::View>> bias;
  PointerField workspace;
  std::size_t workspace_bytes;
  std::int64_t size_unit = 1;  // every size but the batch is rounded up to a multiple of this
};

// Real Fourier transforms in place, by cuFFT, of a power of two of rows that hold size + 2 floats each. The workspace
// is as large as they are.
struct TransformStep {
  std::int64_t size, most_rows;
  bool inverse;
  CountField rows;
  PointerField data, workspace;
};

using Step = std::variant<KernelStep, MatmulStep, TransformStep>;

// From step `begin` up to `end`.
struct StepRange {
  std::size_t begin = 0, end = SIZE_MAX;
};

// Workspace whose address is put in a field before the first step. Those that no step uses both of share memory, and
// others follow each other in their order.
struct Scratch {
  PointerField pointer;
  SizeExpr bytes;
  StepRange used_in{};
};

// Puts what a kernel passed to `report` into words.
using FaultDetails = std::array<std::int64_t, 7>;
using DescribeFault = std::string (*)(const FaultDetails& details);

// For kernels that may find bad input: the field is filled in before the first step.
struct Reporting {
  FieldOf<abi::StatusRef> status;
  DescribeFault describe;
};

// Some steps run so many times, with the round's number in a field. A plan's repeats are in order, and do not nest.
struct Repeat {
  StepRange steps;
  SizeExpr rounds;
  CountField round;
};

struct Plan {
  std::string name;
  std::vector<Step> steps{};
  std::vector<Scratch> scratch{};
  std::vector<Reporting> reporting{};
  std::vector<Repeat> repeats{};
  bool generic = false;

  // Adds the steps of another operator's plan, whose LaunchArgs are the field `args` of this one's. Its scratch is
  // used only during them.
  void append(const Plan& inner, Field args);

  [[nodiscard]] std::vector<KernelSpec> kernels() const;
};

// Each scratch's offset in the workspace, after `reserved` bytes. Returns the bytes of all.
std::int64_t lay_out_scratch(const Plan& plan, const void* args, std::int64_t reserved,
                             std::vector<std::int64_t>& offsets);

inline constexpr std::int64_t kScratchAlignment = 256;

}  // namespace shapejit::detail
