#include "engine/sharding/tensor_split.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "engine/ops/registry.h"
#include "engine/passes/ports.h"

namespace lockstep {
namespace {

// A dimension as outer × count × inner, of which the count is split.
struct Factor {
  int dim = 0;
  int64_t inner = 1;

  bool operator==(const Factor&) const = default;
};

// The dimensions that one split reaches.
struct Reach {
  int64_t count = 0;
  std::map<ValueId, Factor> factors;
  std::set<ValueId> exchanged;  // The operands that lack it: they or their gradients are sums.
  bool blocked = false;
};

class Spreader {
 public:
  explicit Spreader(const Graph& graph) : graph_(graph), nodes_at_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const auto* operands : {&node.inputs, &node.outputs}) {
        for (ValueId operand : *operands) nodes_at_[operand].push_back(&node);
      }
    }
  }

  Reach From(ValueId seed, int dim) {
    count_ = graph_.type(seed).shape[dim];
    seed_inner_ = 1;
    do {
      reach_ = {count_};
      pending_.clear();
      Mark(seed, {dim, seed_inner_});
      while (!pending_.empty() && !reach_.blocked && reach_.count == count_) {
        const ValueId value = pending_.back();
        pending_.pop_back();
        for (const Node* node : nodes_at_[value]) {
          if (reach_.count == count_) Cross(*node, value, reach_.factors.at(value));
        }
      }
    } while (reach_.count != count_ && count_ > 1);
    reach_.count = count_;
    return reach_;
  }

 private:
  void Mark(ValueId value, const Factor& factor) {
    const auto [entry, is_new] = reach_.factors.try_emplace(value, factor);
    if (is_new) pending_.push_back(value);
    reach_.blocked = reach_.blocked || entry->second != factor;
  }

  void Cross(const Node& node, ValueId from, const Factor& factor) {
    if (IsOp(&node, "reshape"))
      return CrossReshape(from, factor, from == node.inputs[0] ? node.outputs[0] : node.inputs[0]);
    reach_.blocked = reach_.blocked || node.op->sharding == nullptr;
    if (reach_.blocked) return;
    ShardingRule rule = node.op->sharding(graph_.CallOf(node));
    std::vector<ValueId> operands = node.inputs;
    operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
    std::vector<std::vector<int>>& labels = rule.inputs;
    labels.insert(labels.end(), rule.outputs.begin(), rule.outputs.end());
    const int label = labels[std::ranges::find(operands, from) - operands.begin()][factor.dim];
    reach_.blocked = label == ShardingRule::kWhole;
    for (size_t i = 0; i < operands.size() && !reach_.blocked && reach_.count == count_; ++i) {
      const auto dim = std::ranges::find(labels[i], label) - labels[i].begin();
      if (dim == std::ssize(labels[i])) {
        reach_.exchanged.insert(operands[i]);
      } else {
        MarkPeriodic(operands[i], {static_cast<int>(dim), factor.inner});
      }
    }
  }

  // A shorter dimension, such as a third of a fused projection, shortens the period.
  void MarkPeriodic(ValueId value, const Factor& factor) {
    const int64_t size = graph_.type(value).shape[factor.dim];
    if (size == 0 || size % factor.inner != 0) {
      reach_.blocked = true;
    } else if (size / factor.inner % count_ != 0) {
      count_ = std::gcd(count_, size / factor.inner);
    } else {
      Mark(value, factor);
    }
  }

  // The factor lands in the dimension that holds its major end, and is coarsened to fit in it.
  void CrossReshape(ValueId from, const Factor& factor, ValueId to) {
    const Shape& shape = graph_.type(from).shape;
    int64_t before =
        NumElements(Shape(shape.begin(), shape.begin() + factor.dim + 1)) / count_ / factor.inner;
    for (int dim = 0; const int64_t size : graph_.type(to).shape) {
      if (size > 0 && before % size == 0) {
        before /= size;
        ++dim;
        continue;
      }
      if (before == 0 || size % before != 0) break;
      const int64_t fitting = std::gcd(count_, size / before);
      if (fitting == count_) return Mark(to, {dim, size / before / count_});
      seed_inner_ *= count_ / fitting;
      count_ = fitting;
      return;
    }
    reach_.blocked = true;
  }

  const Graph& graph_;
  std::vector<std::vector<const Node*>> nodes_at_;  // By value: its producer and its users.
  int64_t count_ = 0;  // Once it differs from reach_.count, the spreading starts again.
  int64_t seed_inner_ = 1;
  Reach reach_;
  std::vector<ValueId> pending_;
};

// By the bytes of state that each shares out for a byte of traffic, the best first.
std::multimap<double, Reach, std::greater<>> RankedSplits(
    const Graph& forward, const std::map<ValueId, std::string>& state, int ranks) {
  std::multimap<double, Reach, std::greater<>> splits;
  Spreader spreader(forward);
  std::set<std::pair<ValueId, int>> tried;
  for (const auto& [seed, name] : state) {
    const Shape& shape = forward.type(seed).shape;
    for (int dim = 0; shape.size() > 1 && dim < std::ssize(shape); ++dim) {
      if (tried.contains({seed, dim}) || shape[dim] < ranks) continue;
      Reach reach = spreader.From(seed, dim);
      double shared = 0;
      double traffic = 1;
      for (const auto& [value, factor] : reach.factors) {
        if (!state.contains(value)) continue;
        tried.emplace(value, factor.dim);
        shared += static_cast<double>(forward.type(value).bytes());
      }
      for (ValueId value : reach.exchanged)
        traffic += static_cast<double>(forward.type(value).bytes());
      if (!reach.blocked && reach.count >= ranks)
        splits.emplace(shared / traffic, std::move(reach));
    }
  }
  return splits;
}

}  // namespace

std::map<std::string, Placement> ChooseTensorSplit(const Graph& forward, int ranks) {
  std::map<std::string, Placement> placements;
  if (ranks == 1) return placements;
  std::map<ValueId, std::string> state;
  for (const auto& [name, value] : forward.inputs) {
    if (port::IsState(name)) state[value] = name;
  }
  std::vector<bool> taken(forward.values.size());
  for (const auto& [gain, reach] : RankedSplits(forward, state, ranks)) {
    if (std::ranges::any_of(reach.factors, [&](const auto& entry) { return taken[entry.first]; }))
      continue;
    for (const auto& [value, factor] : reach.factors) {
      taken[value] = true;
      if (!state.contains(value)) continue;
      Placement& placement = placements[state.at(value)] = Placement::Sharded(factor.dim);
      placement.outer = forward.type(value).shape[factor.dim] / reach.count / factor.inner;
      placement.bounds = Bounds(reach.count, ranks, factor.inner);
    }
  }
  return placements;
}

}  // namespace lockstep
