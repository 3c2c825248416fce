// One rank's share of calls that reach every exchanging kernel.
#pragma once

#include "cli/operands.hpp"
#include "ops/gather_linear/trial.hpp"
#include "ops/hyena_conv/trial.hpp"
#include "ops/masks/trial.hpp"
#include "support/ranks.hpp"

namespace shapejit::testing {

// Some ranks have none.
inline Counts uneven_counts(int ranks) {
  Counts counts(static_cast<std::size_t>(ranks));
  for (std::size_t rank = 0; rank < counts.size(); ++rank)
    counts[rank] = std::array{41, 0, 2, 5}.at(rank % 4) >> rank / 4;
  return counts;
}

inline MaskTrial mask_trial(Engine& engine, Group& group, Stream stream, std::uint64_t seed = 1) {
  const Counts counts = uneven_counts(group.size());
  return {engine,
          random_scene(seed, std::accumulate(counts.begin(), counts.end(), std::int64_t{0}), kSmallMask),
          {.group = &group, .stream = stream, .counts = counts}};
}

inline bool runs_right(Engine& engine, Group& group, Stream stream, const char* name, Shape shape) {
  const Operator& op = find_operator(name);
  const int rank = group.rank(), ranks = group.size();
  Arrays inputs;
  op.complete(shape, inputs, 1);
  cli::Operands operands(engine, shape, op.shard(shape, inputs, rank, ranks), op.outputs(shape, rank, ranks), stream);
  op.call(engine, shape, operands.tensors(), &group, stream);
  engine.check(stream);
  return op.verify(shape, inputs, operands.download(stream), rank, ranks).ok();
}

// With slots of 4 KiB, each of the later calls goes in pieces.
inline void expect_every_operator_right(Engine& engine, Group& group, Stream stream) {
  const std::int64_t ranks = group.size();
  EXPECT_TRUE(LinearTrial(engine, {ranks, 12, 32, 56}, 1, {}, &group, stream).runs_right());
  EXPECT_TRUE(mask_trial(engine, group, stream).suppresses_right());
  const ConvolutionSetting setting{.group = &group, .stream = stream};
  const std::int64_t few = ranks > 8 ? 1 : 2;  // each rank computes the whole reference
  for (const std::int64_t taps : {7, 300}) {
    EXPECT_TRUE(convolves_right(
        engine, {.batch = few, .channels = 5 * few, .groups = 5, .length = 16 * few * ranks, .taps = taps}, setting));
  }
  if (ranks > 3) return;  // each number of ranks has kernels of its own, which take long to compile
  const std::string shards = std::to_string(ranks), length = std::to_string(32 * ranks);
  for (const char* modal : {"false", "true"}) {
    EXPECT_TRUE(runs_right(engine, group, stream, "hyena_mixer",
                           {{"B", "2"}, {"D", "40"}, {"L", length}, {"K", "16"}, {"modal", modal}, {"state", "true"}}));
    EXPECT_TRUE(runs_right(engine, group, stream, "hyena_mixer_backward",
                           {{"B", "2"}, {"D", "64"}, {"L", length}, {"K", "9"}, {"modal", modal}}));
  }
  for (const char* taps : {"7", "300"}) {
    EXPECT_TRUE(runs_right(engine, group, stream, "hyena_conv_backward",
                           {{"B", "2"}, {"D", "40"}, {"G", "5"}, {"L", length}, {"K", taps}}));
  }
  EXPECT_TRUE(runs_right(engine, group, stream, "all_gather", {{"R", shards}, {"B", "40"}, {"H", "33"}}));
  EXPECT_TRUE(runs_right(engine, group, stream, "reduce_scatter", {{"R", shards}, {"B", "40"}, {"W", length}}));
}

inline GroupOptions small_slots(int ranks) {
  return {.heap_bytes = std::size_t{2} * 4096 * static_cast<std::size_t>(ranks)};
}

}  // namespace shapejit::testing
