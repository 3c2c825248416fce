// Running a shape once, and saying whether its results are right.
#pragma once

#include "shapejit/shapejit.hpp"

namespace shapejit::cli {

// Each rank's outputs.
std::vector<Arrays> run_once(Engine& engine, const ListedShape& problem, const Arrays& inputs);

// By the operator's reference. A list cannot carry a user's, so the default plan's results then stand in for it.
class Checker {
 public:
  Checker(Options options, const ListedShape& problem, const Arrays& inputs);

  [[nodiscard]] Verdict verdict_on(const Arrays& outputs, int rank) const;

  const ListedShape& problem;
  const Arrays& inputs;

 private:
  std::vector<Arrays> expected_;  // by rank
};

inline constexpr const char* kNoReference =
    "  results are held to the default plan's, since a list carries no reference";

}  // namespace shapejit::cli
