// Checks each part of every op's definition against the table of cases.
#include <set>

#include "comm/testing/ranks.h"
#include "engine/autograd/gradients.h"
#include "engine/graph/text.h"
#include "engine/ops/op_cases_test.h"
#include "engine/ops/ops.h"
#include "engine/ops/registry.h"
#include "engine/passes/bucket.h"
#include "engine/passes/differentiate.h"
#include "engine/passes/partition.h"
#include "engine/passes/ports.h"
#include "engine/passes/rewriter.h"
#include "engine/passes/simplify.h"

namespace lockstep {
namespace {

constexpr int kSeeds = 25;

// An example whose output is weighed at random into one loss.
class Problem {
 public:
  Problem(const OpCase& row, int seed, DType dtype) {
    Draws draws(seed);
    example_ = row.draw(draws, dtype);
    weights_ = draws.Values(example_.function(example_.inputs).type());
    for (size_t i = 0; i < example_.inputs.size(); ++i) {
      if (IsFloat(example_.inputs[i].dtype())) differentiable_.push_back(i);
    }
  }

  // The output "y", and each float input's gradient unless it has none.
  NamedValues RunEagerly() const {
    Tensors leaves;
    for (size_t i : differentiable_) leaves.push_back(example_.inputs[i].RequireGrad());
    const Tensor y = example_.function(example_.inputs);
    NamedValues results = {{"y", y.ToVector()}};
    const Tensors gradients = Gradients(Sum(y * weights_), leaves);
    for (size_t k = 0; k < leaves.size(); ++k) {
      if (!gradients[k].defined()) continue;
      EXPECT_EQ(gradients[k].type(), leaves[k].type());
      results[port::Gradient(Name(differentiable_[k]))] = gradients[k].ToVector();
    }
    return results;
  }

  NamedValues FiniteDifferences() const {
    constexpr double kNudge = 1e-6;
    NamedValues results;
    for (size_t i : differentiable_) {
      const std::vector<double> values = example_.inputs[i].ToVector();
      std::vector<double>& slopes = results[port::Gradient(Name(i))];
      for (size_t element = 0; element < values.size(); ++element) {
        const auto loss_at = [&](double nudge) {
          std::vector<double> nudged = values;
          nudged[element] += nudge;
          Tensors inputs = example_.inputs;
          inputs[i] = Tensor(inputs[i].type(), nudged);
          return Sum(example_.function(inputs) * weights_).item();
        };
        slopes.push_back((loss_at(kNudge) - loss_at(-kNudge)) / (2 * kNudge));
      }
    }
    return results;
  }

  // The same outputs as RunEagerly, by the passes that a job goes through.
  Graph Traced() const {
    Trace trace;
    Tensors inputs;
    for (const Tensor& input : example_.inputs)
      inputs.push_back(trace.Input(Name(inputs.size()), input.type()));
    const Tensor y = example_.function(inputs);
    trace.Output("y", y);
    trace.Output(port::kLoss, Sum(y * trace.Input("weights", y.type())));
    std::vector<std::string> parameters;
    parameters.reserve(differentiable_.size());
    for (size_t i : differentiable_) parameters.push_back(Name(i));
    return Simplify(Differentiate(Simplify(trace.Finish()), parameters));
  }

  void ExpectSameAsEager(const Graph& graph, double tolerance,
                         Communicator* group = nullptr) const {
    NamedTensors inputs = {{"weights", weights_}};
    for (size_t i = 0; i < example_.inputs.size(); ++i) inputs[Name(i)] = example_.inputs[i];
    NamedValues results = RunGraph(graph, inputs, group);
    for (const auto& [name, values] : RunEagerly()) {
      EXPECT_THAT(results[name], Near(values, tolerance)) << name << " of\n" << ToString(graph);
    }
  }

 private:
  static std::string Name(size_t input) { return "x" + std::to_string(input); }

  OpExample example_;
  Tensor weights_;
  std::vector<size_t> differentiable_;
};

class EveryOp : public testing::TestWithParam<OpCase> {};

TEST_P(EveryOp, GradientMatchesFiniteDifferences) {
  const TestDevice device;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Problem problem(GetParam(), seed, DType::kF64);
    const NamedValues differences = problem.FiniteDifferences();
    NamedValues gradients = problem.RunEagerly();
    for (const auto& [name, slopes] : differences) {
      const auto [gradient, is_zero] = gradients.try_emplace(name, slopes.size());
      EXPECT_THAT(gradient->second, Near(slopes, 1e-7)) << name << ", seed " << seed;
    }
  }
}

TEST_P(EveryOp, CpuMatchesTheReferenceEagerAndCompiled) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    const TestDevice reference;
    const NamedValues expected = Problem(GetParam(), seed, DType::kF32).RunEagerly();
    const TestDevice cpu("cpu");
    const Problem problem(GetParam(), seed, DType::kF32);
    for (const auto& [name, values] : problem.RunEagerly()) {
      EXPECT_THAT(values, Near(expected.at(name), 2e-5)) << name;
    }
    problem.ExpectSameAsEager(problem.Traced(), 2e-5);
  }
}

TEST_P(EveryOp, GivesTheSameResultHoweverItsInputsAreSharded) {
  RunOnRanks(3, [](Communicator& group) {
    const TestDevice device;
    for (int seed = 0; seed < kSeeds; ++seed) {
      const Problem problem(GetParam(), seed, DType::kF64);
      Graph graph = problem.Traced();
      Draws draws(seed);
      for (const Port& input : graph.inputs) {
        Value& value = graph.values[input.value];
        const int64_t dim = draws.Int(-1, std::ssize(value.type.shape) - 1);
        if (dim >= 0) value.placement = Placement::Sharded(static_cast<int>(dim));
      }
      problem.ExpectSameAsEager(BucketCollectives(Partition(graph, 3), 64), 1e-12, &group);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Ops, EveryOp, testing::ValuesIn(OpCases()),
                         [](const auto& row) { return row.param.name; });

TEST(OpDefinitions, ComposedFormsMatchTheirKernels) {
  const TestDevice device;
  std::set<std::string_view> expanded;
  for (const OpCase& row : OpCases()) {
    for (int seed = 0; seed < kSeeds; ++seed) {
      const Problem problem(row, seed, DType::kF64);
      const Graph graph = problem.Traced();
      const Graph composed = [&] {
        Rewriter rewriter(graph);
        return rewriter.Rewrite({.replace = [&](const Node& node) {
          if (node.op->composed == nullptr) return Tensors();
          expanded.insert(node.op->name);
          return node.op->composed(rewriter.InputsOf(node), node.attributes);
        }});
      }();
      problem.ExpectSameAsEager(composed, 1e-12);
    }
  }
  for (const OpDef* op : AllOps()) {
    if (op->composed != nullptr && op->kernel != nullptr) {
      EXPECT_THAT(expanded, testing::Contains(op->name));
    }
  }
}

TEST(OpDefinitions, EveryOpWithAGradientHasACase) {
  const TestDevice device;
  // Finite differences see through it, so it has a test of its own.
  std::set<std::string> covered = {"stop_gradient"};
  for (const OpCase& row : OpCases()) {
    for (int seed = 0; seed < 5; ++seed) {
      for (const std::string& name : OpNames(Problem(row, seed, DType::kF64).Traced()))
        covered.insert(name);
    }
  }
  for (const OpDef* op : AllOps()) {
    if (op->gradient != nullptr) {
      EXPECT_THAT(covered, testing::Contains(std::string(op->name)));
    }
  }
}

}  // namespace
}  // namespace lockstep
