#include "engine/portable/any_batch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "engine/nn/layers.h"
#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr int64_t kSecondBatch = 1234;  // Even, where the first is odd.
constexpr double kRealTolerance = 1e-11;

using Integers = std::vector<int64_t>;

int64_t GrownInteger(int64_t base, int64_t per_sample, int64_t samples) {
  int64_t result = 0;
  if (__builtin_mul_overflow(per_sample, samples, &result) ||
      __builtin_add_overflow(result, base, &result)) {
    throw BadInput("an attribute overflows for a batch of ", samples);
  }
  return result;
}

bool AreClose(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b) ||
         std::abs(a - b) <= kRealTolerance * std::min(std::abs(a), std::abs(b));
}

bool Agree(const Attributes::Entry& a, const Attributes::Entry& b) {
  const auto* left = std::get_if<double>(&a.second);
  const auto* right = std::get_if<double>(&b.second);
  return left != nullptr && right != nullptr ? a.first == b.first && AreClose(*left, *right)
                                             : a == b;
}

// Splits the node's attribute, which is that of the first batch, into a base and a slope. What is
// no straight line comes out wrong, and the check of the fit says so.
void FitAttribute(const Attributes::Entry& first, const Attribute& second, AnyBatchNode& node) {
  constexpr int64_t kApart = kSecondBatch - kUnusualBatch;
  const auto& [name, value] = first;
  if (value.index() != second.index() || Agree(first, {name, second})) return;
  const auto slope_of = [](int64_t a, int64_t b) { return (b - a) / kApart; };
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    const int64_t slope = slope_of(*integer, std::get<int64_t>(second));
    node.base.Set(name, GrownInteger(*integer, slope, -kUnusualBatch));
    node.per_sample.Set(name, slope);
  } else if (const auto* real = std::get_if<double>(&value)) {
    const double other = std::get<double>(second);
    // Subtracting would leave a base of rounding errors.
    const bool is_proportional = AreClose(*real / kUnusualBatch, other / kSecondBatch);
    const double slope = is_proportional ? *real / kUnusualBatch : (other - *real) / kApart;
    node.base.Set(name, is_proportional ? 0.0 : *real - slope * kUnusualBatch);
    node.per_sample.Set(name, slope);
  } else if (const auto* list = std::get_if<Integers>(&value)) {
    Integers slopes = std::get<Integers>(second);
    if (slopes.size() != list->size()) return;
    Integers bases = *list;
    for (size_t i = 0; i < bases.size(); ++i) {
      slopes[i] = slope_of(bases[i], slopes[i]);
      bases[i] = GrownInteger(bases[i], slopes[i], -kUnusualBatch);
    }
    node.base.Set(name, bases);
    node.per_sample.Set(name, slopes);
  }
}

Error DependsOnBatch(const std::string& scope, std::string_view how) {
  return BadInput(scope.empty() ? "the model" : absl::StrCat("the module \"", scope, "\""),
                  " depends on the size of the batch: ", how,
                  ". A job runs batches of several sizes, so code may use the size n only in ",
                  "shapes and numbers of the form a * n + b. Divide a tensor by n, rather than ",
                  "multiply it by 1 / n, and neither branch nor loop on n");
}

void CheckSameOps(const AnyBatchGraph& a, const AnyBatchGraph& b) {
  const auto [left, right] =
      std::ranges::mismatch(a.nodes, b.nodes, [](const AnyBatchNode& x, const AnyBatchNode& y) {
        return x.op == y.op && x.scope == y.scope && x.outputs == y.outputs &&
               x.base.entries().size() == y.base.entries().size();
      });
  constexpr std::string_view kHow = "it runs other ops for other sizes";
  // The shorter graph has already gone on to another module.
  if (b.nodes.size() > a.nodes.size()) throw DependsOnBatch(right->scope, kHow);
  if (left != a.nodes.end()) throw DependsOnBatch(left->scope, kHow);
  for (size_t i = 0; i < a.nodes.size(); ++i) {
    if (a.nodes[i].inputs != b.nodes[i].inputs) throw DependsOnBatch(a.nodes[i].scope, kHow);
  }
  if (a.inputs != b.inputs || a.outputs != b.outputs) throw DependsOnBatch("", kHow);
}

void CheckFit(const AnyBatchGraph& fitted, const AnyBatchGraph& traced, int64_t samples) {
  CheckSameOps(fitted, traced);
  for (size_t i = 0; i < fitted.nodes.size(); ++i) {
    const AnyBatchNode& node = fitted.nodes[i];
    const Attributes expected = node.AttributesFor(samples);
    const auto wrong =
        std::ranges::mismatch(expected.entries(), traced.nodes[i].base.entries(), Agree).in1;
    if (wrong == expected.entries().end()) continue;
    throw DependsOnBatch(node.scope, absl::StrCat("the ", wrong->first, " of a ", node.op->name,
                                                  " does not grow evenly with it"));
  }
}

// Ops leave out a reshape or a broadcast that changes nothing, so the size must be unlike any
// other.
int64_t SmallBatchFor(const Graph& graph) {
  std::set<int64_t> sizes;
  for (const Value& value : graph.values)
    sizes.insert(value.type.shape.begin(), value.type.shape.end());
  int64_t samples = 3;
  while (sizes.contains(samples)) samples += 2;
  return samples;
}

// As the function that made the node would have run for these inputs.
Tensors ReplayNode(const OpDef& op, const Tensors& inputs, const Attributes& attributes) {
  if (inputs.size() == 1 && (op.name == "reshape" || op.name == "broadcast") &&
      inputs[0].shape() == attributes.Ints("shape")) {
    return inputs;
  }
  Tensors outputs = Apply(op, inputs, attributes);
  if (op.name == "batch_norm") nn::CheckBatchStatistics(inputs[0]);
  return outputs;
}

}  // namespace

Attributes AnyBatchNode::AttributesFor(int64_t samples) const {
  Attributes result = base;
  for (const auto& [name, slope] : per_sample.entries()) {
    if (const auto* integer = std::get_if<int64_t>(&slope)) {
      result.Set(name, GrownInteger(base.Int(name), *integer, samples));
    } else if (const auto* real = std::get_if<double>(&slope)) {
      result.Set(name, base.Real(name) + *real * static_cast<double>(samples));
    } else {
      const Integers& slopes = per_sample.Ints(name);
      Integers list = base.Ints(name);
      if (list.size() != slopes.size()) throw BadInput("the attribute ", name, " has two lengths");
      for (size_t i = 0; i < list.size(); ++i) list[i] = GrownInteger(list[i], slopes[i], samples);
      result.Set(name, std::move(list));
    }
  }
  return result;
}

TensorType BatchOf(TensorType sample, int64_t samples) {
  sample.shape.insert(sample.shape.begin(), samples);
  CheckShape(sample.shape);
  return sample;
}

AnyBatchGraph WithoutBatch(const Graph& graph) {
  AnyBatchGraph result;
  std::vector<ValueId> renamed(graph.values.size());
  ValueId next = 0;
  for (const auto& [name, value] : graph.inputs) {
    result.inputs.push_back(name);
    renamed[value] = next++;
  }
  for (const Node& node : graph.nodes) {
    AnyBatchNode& copy = result.nodes.emplace_back(node.op, node.attributes);
    for (ValueId input : node.inputs) copy.inputs.push_back(renamed[input]);
    for (ValueId output : node.outputs) renamed[output] = next++;
    copy.outputs = static_cast<int>(node.outputs.size());
    copy.scope = node.scope;
  }
  for (const auto& [name, value] : graph.outputs) result.outputs.push_back({name, renamed[value]});
  return result;
}

AnyBatchGraph FitToAnyBatch(const std::function<Graph(int64_t)>& trace) {
  const Graph first = trace(kUnusualBatch);
  const AnyBatchGraph second = WithoutBatch(trace(kSecondBatch));
  AnyBatchGraph fitted = WithoutBatch(first);
  CheckSameOps(fitted, second);
  for (size_t i = 0; i < fitted.nodes.size(); ++i) {
    const std::vector<Attributes::Entry>& entries = first.nodes[i].attributes.entries();
    for (size_t k = 0; k < entries.size(); ++k)
      FitAttribute(entries[k], second.nodes[i].base.entries()[k].second, fitted.nodes[i]);
  }
  CheckFit(fitted, second, kSecondBatch);
  const int64_t small = SmallBatchFor(first);
  CheckFit(fitted, WithoutBatch(trace(small)), small);
  return fitted;
}

NamedTensors Replay(const AnyBatchGraph& graph, int64_t samples,
                    const std::function<Tensor(const std::string&)>& input) {
  Tensors values;
  for (const std::string& name : graph.inputs) values.push_back(input(name));
  const auto value_of = [&](ValueId id) {
    if (id < 0 || id >= std::ssize(values))
      throw BadInput("the value ", id, " is used before it is defined");
    return values[id];
  };
  for (const AnyBatchNode& node : graph.nodes) {
    const NameScope scope(node.scope);
    Tensors operands;
    for (ValueId id : node.inputs) operands.push_back(value_of(id));
    const Tensors outputs = ReplayNode(*node.op, operands, node.AttributesFor(samples));
    if (node.outputs < 1 || node.outputs > std::ssize(outputs))
      throw BadInput("a ", node.op->name, " does not have ", node.outputs, " outputs");
    values.insert(values.end(), outputs.begin(), outputs.begin() + node.outputs);
  }
  NamedTensors outputs;
  for (const auto& [name, id] : graph.outputs) outputs[name] = value_of(id);
  return outputs;
}

}  // namespace lockstep
