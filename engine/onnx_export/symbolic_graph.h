#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "engine/onnx_export/graph_builder.h"
#include "engine/portable/any_batch.h"

namespace lockstep::onnx_export {

// A graph whose attributes are known for any batch and, if asked, for any length.
class SymbolicGraph {
 public:
  // Without `any_length`, `trace` is given a length of 0. Throws kBadInput if the graph depends on
  // either in a way that a Varying cannot say.
  SymbolicGraph(const std::function<Graph(int64_t samples, int64_t length)>& trace,
                bool any_length);

  // For one batch and length. Its ops, element types and ranks are those of all.
  const Graph& example() const { return example_; }

  // An attribute of one of the example's nodes.
  Size Int(const Node& node, std::string_view name) const;
  Sizes Ints(const Node& node, std::string_view name) const;
  Varying<double> Real(const Node& node, std::string_view name) const;

 private:
  template <typename T, typename Reader>
  std::vector<Varying<T>> Fit(const Node& node, Reader read) const;

  Graph example_;
  std::vector<AnyBatchGraph> by_length_;  // From kShortestLength up, or the only one.
};

}  // namespace lockstep::onnx_export
