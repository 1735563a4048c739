#include "engine/onnx_export/translate.h"

#include <algorithm>
#include <limits>

#include "engine/onnx_export/pointwise_nodes.h"
#include "engine/ops/definition.h"
#include "engine/ops/indexing.h"
#include "engine/passes/rewriter.h"

namespace lockstep::onnx_export {
namespace {

struct Translated {
  std::string name;
  // What it is yet to be broadcast to. ONNX's pointwise ops broadcast by themselves.
  std::optional<Sizes> shape;
  bool is_tokens = false;
};

// Each rule adds the nodes for the current one, and returns its first output.
class Translator {
 public:
  using Rule = Translated (Translator::*)();

  Translator(const SymbolicGraph& symbolic, GraphBuilder& builder)
      : symbolic_(symbolic),
        graph_(symbolic.example()),
        b_(builder),
        uses_(UseCounts(graph_)),
        values_(graph_.values.size()) {}

  // Null if ONNX lacks the op, or those of its outputs that are used.
  static Rule RuleFor(const Node& node, const std::vector<int>& uses) {
    static const std::map<std::string_view, Rule> kRules = {
        {"argmax", &Translator::ArgMax},
        {"attention", &Translator::Attention},
        {"avg_pool", &Translator::Pool},
        {"broadcast", &Translator::Broadcast},
        {"concat", &Translator::Concat},
        {"constant", &Translator::Constant},
        {"conv", &Translator::Conv},
        {"erf", &Translator::Erf},
        {"gather", &Translator::Gather},
        {"iota", &Translator::Iota},
        {"is_last", &Translator::IsLast},
        {"layer_norm", &Translator::LayerNorm},
        {"literal", &Translator::Literal},
        {"matmul", &Translator::Matmul},
        {"max", &Translator::Reduce},
        {"max_pool", &Translator::Pool},
        {"permute", &Translator::Permute},
        {"random", &Translator::Random},
        {"reshape", &Translator::Reshape},
        {"scatter_add", &Translator::ScatterAdd},
        {"softmax", &Translator::Softmax},
        {"split", &Translator::Split},
        {"stop_gradient", &Translator::Same},
        {"stride", &Translator::Stride},
        {"sum", &Translator::Reduce},
        {"sin", &Translator::Sin},
        {"cos", &Translator::Cos},
        {"scatter_add_integers", &Translator::ScatterAdd}};
    const auto rule = kRules.find(node.op->name);
    if (rule == kRules.end()) return node.op->pointwise ? &Translator::Pointwise : nullptr;
    const bool uses_statistics =
        node.op->auxiliary_outputs && std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                                                  [&](ValueId id) { return uses[id] > 0; });
    return uses_statistics ? nullptr : rule->second;
  }

  std::string Run(const std::map<std::string, std::string>& inputs,
                  const std::set<std::string>& tokens) {
    for (const auto& [port, id] : graph_.inputs) {
      if (inputs.contains(port)) values_[id] = {inputs.at(port), {}, tokens.contains(port)};
    }
    for (const Node& node : graph_.nodes) {
      const Rule rule = RuleFor(node, uses_);
      if (rule == nullptr)
        throw BadInput("ONNX has nothing for the ", node.op->name, " in \"", node.scope, "\"");
      node_ = &node;
      b_.EnterScope(node.scope);
      values_[node.outputs[0]] = (this->*rule)();
    }
    return Whole(values_[graph_.outputs[0].value]);
  }

 private:
  using Names = std::vector<std::string>;

  std::string Whole(const Translated& value) {
    return value.shape ? b_.Add("Expand", {value.name, b_.List(*value.shape)}) : value.name;
  }
  const Translated& Operand(size_t index) const { return values_[node_->inputs[index]]; }
  std::string In(size_t index) { return Whole(Operand(index)); }
  Names AllIn() {
    Names names;
    for (size_t i = 0; i < node_->inputs.size(); ++i) names.push_back(In(i));
    return names;
  }
  const TensorType& InType(size_t index) const { return graph_.type(node_->inputs[index]); }
  const TensorType& OutType() const { return graph_.type(node_->outputs[0]); }
  const Attributes& attributes() const { return node_->attributes; }
  Sizes Ints(std::string_view name) const { return symbolic_.Ints(*node_, name); }
  std::string Index(int64_t value) { return b_.Scalar(DType::kI64, static_cast<double>(value)); }
  std::string One(int64_t value) { return b_.List(Shape{value}); }
  std::string Unsqueezed(const std::string& x, const Axes& axes) {
    return b_.Add("Unsqueeze", {x, b_.List(axes)});
  }
  std::string CastIf(bool needed, const std::string& x, DType to) {
    return needed ? b_.Cast(x, to) : x;
  }

  Translated Same() { return Operand(0); }
  Translated Broadcast() { return {Operand(0).name, Ints("shape")}; }
  Translated Constant() {
    return {b_.Scalar(OutType().dtype, symbolic_.Real(*node_, "value")), Ints("shape")};
  }

  Translated Pointwise() {
    Names operands;
    bool is_whole = false;
    for (const ValueId id : node_->inputs) {
      operands.push_back(values_[id].name);
      is_whole = is_whole || !values_[id].shape;
    }
    const std::string result = AddPointwise(b_, graph_.CallOf(*node_), operands);
    return is_whole ? Translated{result} : Translated{result, Operand(0).shape};
  }

  Translated Literal() {
    const Sizes elements = Ints("elements");
    if (std::ranges::all_of(elements, &Size::is_fixed))
      return {b_.Constant(OutType(), LiteralValues(graph_.CallOf(*node_)))};
    const std::string shaped = b_.Add("Reshape", {b_.List(elements), b_.List(OutType().shape)});
    return {b_.Cast(shaped, OutType().dtype)};
  }

  std::string Range(const std::string& end) { return b_.Add("Range", {Index(0), end, Index(1)}); }
  Translated Iota() {
    const std::string end = b_.Add("Squeeze", {b_.List(Sizes{symbolic_.Int(*node_, "size")})});
    return {CastIf(OutType().dtype != DType::kI64, Range(end), OutType().dtype)};
  }

  Translated Random() {
    return {b_.Add("RandomUniformLike", {Whole({b_.Scalar(DType::kF32, 0), Ints("shape")})})};
  }

  Translated Reshape() {
    Sizes shape = Ints("shape");
    const bool is_empty = NumElements(OutType().shape) == 0;
    // Runtimes see more in a constant shape.
    if (!is_empty && std::ranges::count(shape, false, &Size::is_fixed) == 1)
      *std::ranges::find(shape, false, &Size::is_fixed) = {{-1}};
    return {b_.Add("Reshape", {In(0), b_.List(shape)},
                   is_empty ? Attributes{{"allowzero", 1}} : Attributes()),
            {},
            Operand(0).is_tokens};
  }

  Translated Permute() {
    return {b_.Add("Transpose", {In(0)}, {{"perm", attributes().Ints("axes")}})};
  }
  Translated Concat() { return {b_.Add("Concat", AllIn(), {{"axis", attributes().Int("axis")}})}; }

  Translated Split() {
    const std::string x = In(0);
    Size begin;
    for (size_t i = 0; const Size& size : Ints("sizes")) {
      if (const ValueId part = node_->outputs[i++]; uses_[part] > 0) {
        values_[part] = {b_.Add("Slice", {x, b_.List(Sizes{begin}), b_.List(Sizes{begin + size}),
                                          One(attributes().Int("axis"))})};
      }
      begin = begin + size;
    }
    return values_[node_->outputs[0]];
  }

  Translated Stride() {
    return {b_.Add("Slice", {In(0), One(0), One(INT64_MAX), One(attributes().Int("axis")),
                             b_.List(Sizes{symbolic_.Int(*node_, "step")})})};
  }

  Translated Reduce() {
    const DType dtype = OutType().dtype;
    const DType wide = ArithmeticType(dtype);
    const std::string reduced =
        b_.Add(node_->op->name == "sum" ? "ReduceSum" : "ReduceMax",
               {CastIf(wide != dtype, In(0), wide), b_.List(attributes().Ints("axes"))});
    return {CastIf(wide != dtype, reduced, dtype)};
  }

  Translated ArgMax() {
    return {b_.Add("ArgMax", {CastIf(!IsFloat(InType(0).dtype), In(0), DType::kF64)},
                   {{"axis", attributes().Int("axis")}})};
  }

  Translated Erf() { return {b_.Add("Erf", AllIn())}; }
  Translated Sin() { return {b_.Add("Sin", AllIn())}; }
  Translated Cos() { return {b_.Add("Cos", AllIn())}; }
  Translated Matmul() { return {b_.Add("MatMul", AllIn())}; }
  Translated Softmax() { return {b_.Add("Softmax", AllIn())}; }
  Translated LayerNorm() {
    return {b_.Add("LayerNormalization", AllIn(), {{"epsilon", attributes().Real("epsilon")}})};
  }

  Translated Attention() {
    const Names in = AllIn();
    const DType dtype = OutType().dtype;
    const std::string keys = b_.Add("Transpose", {in[1]}, {{"perm", Axes{0, 1, 3, 2}}});
    std::string scores = b_.Add("Mul", {b_.Add("MatMul", {in[0], keys}),
                                        b_.Scalar(dtype, symbolic_.Real(*node_, "scale"))});
    const auto keep = [&](const std::string& visible) {
      const std::string hidden = b_.Scalar(dtype, -std::numeric_limits<double>::infinity());
      scores = b_.Add("Where", {visible, scores, hidden});
    };
    if (in.size() == 4)
      keep(b_.Add("Equal", {Unsqueezed(in[3], {1, 3}), Unsqueezed(in[3], {1, 2})}));
    if (attributes().Int("causal") != 0) {
      keep(b_.Add("LessOrEqual", {Range(b_.SizeOfAxis(in[1], 2)),
                                  Unsqueezed(Range(b_.SizeOfAxis(in[0], 2)), {1})}));
    }
    return {b_.Add("MatMul", {b_.Add("Softmax", {scores}), in[2]})};
  }

  // Our gathers and scatters skip an index out of range, where ONNX's fail or count from the end.
  struct SafeIndices {
    std::string indices;
    std::string in_range;  // A column.
  };
  SafeIndices IndicesInto(const std::string& table) {
    const std::string given = b_.Cast(In(1), DType::kI64);
    const std::string in_range = b_.Add("And", {b_.Add("LessOrEqual", {Index(0), given}),
                                                b_.Add("Less", {given, b_.SizeOfAxis(table, 0)})});
    return {b_.Add("Where", {in_range, given, Index(0)}), Unsqueezed(in_range, {1})};
  }

  Translated Gather() {
    if (Operand(1).is_tokens) return {b_.Add("Gather", AllIn())};
    const std::string table = In(0);
    const auto [indices, in_range] = IndicesInto(table);
    return {b_.Add("Where",
                   {in_range, b_.Add("Gather", {table, indices}), b_.Scalar(OutType().dtype, 0)})};
  }

  Translated ScatterAdd() {
    const std::string rows = In(0);
    const std::string zero = b_.Scalar(OutType().dtype, 0);
    const std::string shape = b_.Add(
        "Concat",
        {b_.List(Sizes{symbolic_.Int(*node_, "rows")}), b_.Add("Shape", {rows}, {{"start", 1}})},
        {{"axis", 0}});
    const std::string table = b_.Add("Expand", {zero, shape});
    const auto [indices, in_range] = IndicesInto(table);
    return {b_.Add("ScatterND",
                   {table, Unsqueezed(indices, {1}), b_.Add("Where", {in_range, rows, zero})},
                   {{"reduction", "add"}})};
  }

  // Indices out of range share one more row.
  Translated IsLast() {
    const Size rows = symbolic_.Int(*node_, "rows");
    const std::string beyond = b_.List(Sizes{rows});
    const std::string given = b_.Cast(In(0), DType::kI64);
    const std::string indices = b_.Add(
        "Where", {b_.Add("Less", {given, Index(0)}), beyond, b_.Add("Min", {given, beyond})});
    const std::string places = Range(b_.SizeOfAxis(given, 0));
    const std::string last =
        b_.Add("ScatterElements", {Whole({Index(0), Sizes{rows + Size{{1}}}}), indices, places},
               {{"reduction", "max"}});
    return {Unsqueezed(b_.Add("Equal", {b_.Add("Gather", {last, indices}), places}), {1})};
  }

  Attributes Window() const {
    const auto [stride, padding] = WindowOf(attributes());
    return {{"strides", Shape{stride[0], stride[1]}},
            {"pads", Shape{padding[0], padding[1], padding[0], padding[1]}}};
  }

  Translated Conv() {
    Attributes window = Window();
    window.Set("group", attributes().Int("groups"));
    return {b_.Add("Conv", AllIn(), window)};
  }

  Translated Pool() {
    const bool averages = node_->op->name == "avg_pool";
    Attributes window = Window();
    window.Set("kernel_shape", attributes().Ints("size"));
    if (averages) window.Set("count_include_pad", 1);
    return {b_.Add(averages ? "AveragePool" : "MaxPool", AllIn(), window)};
  }

  const SymbolicGraph& symbolic_;
  const Graph& graph_;
  GraphBuilder& b_;
  std::vector<int> uses_;
  std::vector<Translated> values_;
  const Node* node_ = nullptr;
};

}  // namespace

Graph WithOnnxOps(Graph graph) {
  // A composed form may have such ops itself.
  for (;;) {
    const std::vector<int> uses = UseCounts(graph);
    const auto is_composed = [&](const Node& node) {
      return Translator::RuleFor(node, uses) == nullptr && node.op->composed != nullptr;
    };
    if (std::ranges::none_of(graph.nodes, is_composed)) return graph;
    Rewriter rewriter(graph);
    graph = rewriter.Rewrite({.replace = [&](const Node& node) {
      return is_composed(node) ? node.op->composed(rewriter.InputsOf(node), node.attributes)
                               : Tensors();
    }});
  }
}

std::string Translate(const SymbolicGraph& graph, const std::map<std::string, std::string>& inputs,
                      const std::set<std::string>& tokens, GraphBuilder& builder) {
  return Translator(graph, builder).Run(inputs, tokens);
}

}  // namespace lockstep::onnx_export
