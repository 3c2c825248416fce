// Timing candidates once, and using the winner in every later process on the same model of GPU.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shapejit/any_operator.hpp"
#include "shapejit/engine.hpp"
#include "shapejit/export.hpp"
#include "shapejit/operators.hpp"

namespace shapejit {

// One way to solve a problem of your own, such as a template with one choice of constants.
struct Candidate {
  std::string name;
  std::function<void(Stream)> queue;  // called many times, also under graph capture
  std::function<bool()> is_right;     // asked once the first call has finished
};

// Times the candidates that are right, stores the winner's name under `problem`, and returns it. The first is the
// default, which another must beat by 2%. Throws if none is right, or the record cannot be stored.
SHAPEJIT_API std::string tune(Engine& engine, const std::string& problem, std::span<const Candidate> candidates,
                              std::optional<Device> device = {});

// The same for candidates that a graph cannot capture, such as those that allocate. They are timed on `stream`.
SHAPEJIT_API std::string tune_on_stream(Engine& engine, const std::string& problem,
                                        std::span<const Candidate> candidates, Stream stream,
                                        std::optional<Device> device = {});

// The winner that a bundle or the cache holds for this model of GPU.
SHAPEJIT_API std::optional<std::string> tuned(Engine& engine, const std::string& problem,
                                              std::optional<Device> device = {});

struct Trial {
  std::string name;
  bool right = false;
  double microseconds = 0;
  std::string fault{};  // why it is not right, if that is known
};

// Likewise for an operator's plans, which the caller has timed. The winner serves every shape that has the same plans,
// from the next time that an engine first meets one.
SHAPEJIT_API std::string store_winner(Engine& engine, const Operator& op, const Shape& shape, int ranks,
                                      std::span<const Trial> trials, std::optional<Device> device = {});
SHAPEJIT_API std::string store_winner(Engine& engine, const AnyOperator& op, const Shape& shape, int ranks,
                                      std::span<const Trial> trials, std::optional<Device> device = {});

struct TuneOptions {
  Stream stream = nullptr;            // that of the work that makes the tensors
  Tensors expected{};                 // the right results; by default the reference's, or else the first candidate's
  std::optional<double> tolerance{};  // see compare_results
};

struct Tuning {
  std::string winner;
  std::vector<Trial> trials;
};

// Checks and times each of an operator's plans on a call's inputs, and stores the winner, which serves at once. It
// writes none of the call's tensors, and needs no outputs. A plan that is wrong, or cannot be compiled or launched, is
// rejected.
SHAPEJIT_API Tuning tune(Engine& engine, const Call& call, const TuneOptions& options = {});

}  // namespace shapejit
