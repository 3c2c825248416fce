#include "checker.hpp"

#include "operands.hpp"
#include "ranks.hpp"

namespace shapejit::cli {

std::vector<Arrays> run_once(Engine& engine, const ListedShape& problem, const Arrays& inputs) {
  const AnyOperator op = problem.find();
  const Shape& shape = problem.shape;
  Ranks ranks(engine, problem.ranks, op.group_options(shape, problem.ranks));
  std::vector<Arrays> outputs(ranks.all().size());
  ranks.together([&](Rank& rank) {
    Operands operands(engine, shape, op.shard(shape, inputs, rank.index, problem.ranks),
                      op.outputs(shape, rank.index, problem.ranks), rank.stream);
    op.call(engine, shape, operands.tensors(), rank.group, rank.stream);
    engine.check(rank.stream);
    outputs[static_cast<std::size_t>(rank.index)] = operands.download(rank.stream);
  });
  return outputs;
}

Checker::Checker(Options options, const ListedShape& of, const Arrays& given) : problem(of), inputs(given) {
  if (problem.find().has_reference()) return;
  options.plan = problem.find().explain(problem.shape, problem.ranks, Engine(options).device_info().arch).at(0).name;
  options.trace = "";
  Engine engine(options);
  expected_ = run_once(engine, problem, inputs);
}

Verdict Checker::verdict_on(const Arrays& outputs, int rank) const {
  if (expected_.empty()) return problem.find().verify(problem.shape, inputs, outputs, rank, problem.ranks);
  return compare_results(outputs, expected_[static_cast<std::size_t>(rank)]);
}

}  // namespace shapejit::cli
