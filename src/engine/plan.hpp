// A plan is plain data that says how to carry out one problem. Making one touches no GPU.
//
// What differs between calls of one problem (addresses, strides, dynamic sizes) is in the operator's *frame*, a plain
// struct. A plan refers to the frame's fields by their offsets.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/built_in.hpp"
#include "shapejit/kernel.hpp"
#include "shapejit/operators.hpp"

namespace shapejit::detail {

using Field = std::size_t;

// A factor times the product of some of the frame's 64-bit fields, each divided and rounded up.
struct Amount {
  struct Term {
    Field field;
    std::int64_t per = 1;
  };

  std::int64_t factor = 1;
  std::vector<Term> terms{};

  // This times ceil(size / per), where the size is `fixed`, or in `field` if that is abi::kDynamic.
  [[nodiscard]] Amount times(std::int64_t fixed, Field field, std::int64_t per = 1) const;

  [[nodiscard]] std::int64_t in(const void* frame) const { return terms.empty() ? factor : product_in(frame); }
  [[nodiscard]] std::int64_t product_in(const void* frame) const;
};

// The value of one field, divided and rounded up.
inline Amount in_field(Field field, std::int64_t per = 1) { return {.terms = {{.field = field, .per = per}}}; }

// The bytes that cross from one rank to another for the payload's bytes from `begin` up to `end`. They start the slot.
using Traffic = std::function<std::int64_t(const void* frame, int from, int to, std::int64_t begin, std::int64_t end)>;

// After `arguments` and `literals`, the kernel may declare an abi::Peers and an abi::Message. It must wait for its
// predecessor, and must do all its work on however many blocks it gets. It gets fewer than `blocks` only if they pass
// 2^20, or with a payload or a limit for each multiprocessor.
struct KernelStep {
  KernelSpec spec;
  Amount blocks;
  unsigned threads;
  std::size_t shared_bytes = 0;
  std::vector<Field> arguments;
  std::vector<std::int64_t> literals{};
  // The most bytes that any rank sends to each rank. The kernel is launched once for each piece that fills a slot.
  std::optional<Amount> payload{};
  std::int64_t piece_unit = 1;        // pieces are multiples of so many bytes
  Traffic traffic{};                  // unless every rank sends all of it to every other
  int blocks_per_multiprocessor = 0;  // the most to launch; 0 for no limit

  [[nodiscard]] std::int64_t crossing(const void* frame, int from, int to, std::int64_t begin, std::int64_t end) const {
    return traffic ? traffic(frame, from, to, begin, end) : end - begin;
  }
};

// Each field but the workspace's is an abi::View whose last two axes act as one.
struct MatmulStep {
  DType dtype;
  Field out, x, weight;
  std::optional<Field> bias;
  Field workspace;
  std::size_t workspace_bytes;
  std::int64_t size_unit = 1;  // every size but the batch is rounded up to a multiple of this
};

using Step = std::variant<KernelStep, MatmulStep>;

// Workspace whose address is put in the frame before the first step.
struct Scratch {
  Field pointer;
  Amount bytes;
};

// Puts what a kernel passed to `report` into words.
using FaultDetails = std::array<std::int64_t, 7>;
using DescribeFault = std::string (*)(const FaultDetails& details);

// For a plan whose kernels may find bad input: an abi::StatusRef is put in the frame before the first step.
struct Reporting {
  Field status;
  DescribeFault describe;
};

// The steps from `begin` up to `end` run so many times, with the round's number in a 64-bit field.
struct Repeat {
  std::size_t begin, end;
  Amount rounds;
  Field round;
};

struct Plan {
  std::string name;
  std::vector<Step> steps{};
  std::vector<Scratch> scratch{};
  std::optional<Reporting> reporting{};
  std::optional<Repeat> repeat{};
  bool generic = false;
};

std::int64_t workspace_bytes(const Plan& plan, const void* frame);

// Divides `workspace` among the plan's scratch pointers.
void assign_workspace(const Plan& plan, void* frame, void* workspace);

}  // namespace shapejit::detail
