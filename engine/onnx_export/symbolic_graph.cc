#include "engine/onnx_export/symbolic_graph.h"

#include <algorithm>

#include "kernels/base/error.h"

namespace lockstep::onnx_export {
namespace {

// Ops leave out a broadcast along an axis of 1. Two lengths give the line, and a third checks it.
constexpr int64_t kShortestLength = 2;
constexpr int64_t kLengths = 3;

Error DependsOnLength() { return BadInput("the model's ops depend on the length of its rows"); }

}  // namespace

SymbolicGraph::SymbolicGraph(const std::function<Graph(int64_t, int64_t)>& trace, bool any_length)
    : example_(trace(kUnusualBatch, any_length ? kShortestLength : 0)) {
  for (int64_t i = 0; i < (any_length ? kLengths : 1); ++i) {
    by_length_.push_back(FitToAnyBatch(
        [&](int64_t samples) { return trace(samples, any_length ? kShortestLength + i : 0); }));
    const auto same = [](const AnyBatchNode& a, const AnyBatchNode& b) {
      return a.op == b.op && a.inputs == b.inputs;
    };
    if (!std::ranges::equal(by_length_.front().nodes, by_length_.back().nodes, same))
      throw DependsOnLength();
  }
}

template <typename T, typename Reader>
std::vector<Varying<T>> SymbolicGraph::Fit(const Node& node, Reader read) const {
  std::vector<Varying<T>> fitted;
  // The factors of 1 and of the batch, and with each the one that has the length too.
  for (const size_t factor : {0, 1}) {
    std::vector<std::vector<T>> values;
    for (const AnyBatchGraph& graph : by_length_) {
      const AnyBatchNode& at = graph.nodes[&node - example_.nodes.data()];
      values.push_back(read(factor == 0 ? at.base : at.per_sample));
      if (factor == 0 && values.size() == 1) fitted.resize(values[0].size());
      if (factor == 1 && values.back().empty()) values.back().resize(fitted.size());
      if (values.back().size() != fitted.size()) throw DependsOnLength();
    }
    for (size_t i = 0; i < fitted.size(); ++i) {
      const T first = values[0][i];
      fitted[i].factors[factor] = first;
      if (std::ranges::all_of(values, [&](const auto& other) { return other[i] == first; }) ||
          values.size() == 1) {
        continue;
      }
      const T slope = values[1][i] - first;
      if (values[2][i] != values[1][i] + slope) throw DependsOnLength();
      fitted[i].factors[factor] = first - slope * kShortestLength;
      fitted[i].factors[factor + 2] = slope;
    }
  }
  return fitted;
}

Size SymbolicGraph::Int(const Node& node, std::string_view name) const {
  return Fit<int64_t>(node, [&](const Attributes& all) {
    return std::vector{all.Has(name) ? all.Int(name) : 0};
  })[0];
}

Sizes SymbolicGraph::Ints(const Node& node, std::string_view name) const {
  return Fit<int64_t>(node, [&](const Attributes& all) {
    return all.Has(name) ? all.Ints(name) : std::vector<int64_t>();
  });
}

Varying<double> SymbolicGraph::Real(const Node& node, std::string_view name) const {
  return Fit<double>(node, [&](const Attributes& all) {
    return std::vector{all.Has(name) ? all.Real(name) : 0};
  })[0];
}

}  // namespace lockstep::onnx_export
