#include "engine/portable/traced_format.h"

#include <algorithm>
#include <set>

#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "engine/formats/json.h"
#include "engine/formats/stored_array.h"
#include "engine/ops/registry.h"
#include "kernels/base/number_text.h"

namespace lockstep::traced {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostBytes = size_t{128} << 20;  // As ReadJsonObject has it.
constexpr size_t kMostNodes = 500'000;
constexpr size_t kMostAxes = 32;

void CheckNodes(const AnyBatchGraph& graph) {
  if (graph.nodes.size() > kMostNodes)
    throw BadInput("a graph has ", graph.nodes.size(), " ops, but may have ", kMostNodes);
  for (const AnyBatchNode& node : graph.nodes) {
    if (!IsForwardOp(*node.op) || node.base.Has(kBf16Outputs) || node.base.Has("pieces"))
      throw BadInput("this ", node.op->name, " cannot be part of a model's forward pass");
  }
}

bool IsUtf8(const std::string& text) {
  try {
    return !Json(text).dump().empty();
  } catch (const Json::type_error&) {
    return false;
  }
}

// JSON has no strings of arbitrary bytes.
Json TextJson(const std::string& text) {
  const bool is_plain = std::ranges::none_of(text, [](char c) { return c >= 0 && c < ' '; });
  return is_plain && IsUtf8(text) ? Json(text) : Json{{"base64", absl::Base64Escape(text)}};
}

std::string TextOf(const Json& json) {
  if (!json.is_object()) return json.get<std::string>();
  std::string text;
  if (!absl::Base64Unescape(json.at("base64").get<std::string>(), &text))
    throw BadInput("a string is not in base 64");
  return text;
}

template <typename Integer>
Integer IntegerOf(const Json& json) {
  const bool fits = json.is_number_unsigned()
                        ? std::in_range<Integer>(json.get<uint64_t>())
                        : json.is_number_integer() && std::in_range<Integer>(json.get<int64_t>());
  if (!fits) throw BadInput("an integer is out of range, or is none");
  return json.get<Integer>();
}

template <typename Reader>
auto ListOf(const Json& json, Reader read) {
  std::vector<decltype(read(json))> list;
  for (const Json& item : json.get_ref<const Json::array_t&>()) list.push_back(read(item));
  return list;
}

template <typename List, typename Writer>
Json ListJson(const List& list, Writer write) {
  Json json = Json::array();
  for (const auto& item : list) json.push_back(write(item));
  return json;
}

// A list of pairs, which keeps their order. Reals are text, as JSON has no infinities.
Json AttributesJson(const Attributes& attributes) {
  return ListJson(attributes.entries(), [](const Attributes::Entry& entry) {
    const auto& [name, value] = entry;
    if (const auto* real = std::get_if<double>(&value))
      return Json::array({name, Json{{"real", ExactText(*real)}}});
    if (const auto* text = std::get_if<std::string>(&value))
      return Json::array({name, TextJson(*text)});
    return Json::array({name, std::visit([](const auto& held) { return Json(held); }, value)});
  });
}

Attribute AttributeOf(const Json& json) {
  if (json.is_number()) return IntegerOf<int64_t>(json);
  if (json.is_array()) return ListOf(json, IntegerOf<int64_t>);
  if (!json.contains("real")) return TextOf(json);
  const auto text = json.at("real").get<std::string>();
  double real = 0;
  const auto [end, fault] = absl::from_chars(text.data(), text.data() + text.size(), real);
  if (fault != std::errc() || end != text.data() + text.size())
    throw BadInput(QuoteFileText(text), " is no number");
  return real;
}

Attributes AttributesOf(const Json& node, const char* key) {
  constexpr size_t kMostAttributes = 64;
  Attributes attributes;
  if (!node.contains(key)) return attributes;
  if (node.at(key).size() > kMostAttributes) throw BadInput("an op has too many attributes");
  for (const Json& entry : node.at(key))
    attributes.Set(entry.at(0).get<std::string>(), AttributeOf(entry.at(1)));
  return attributes;
}

Json NodeJson(const AnyBatchNode& node) {
  Json json = {{"op", node.op->name}, {"inputs", node.inputs}};
  if (node.outputs != 1) json["outputs"] = node.outputs;
  if (!node.scope.empty()) json["scope"] = TextJson(node.scope);
  if (!node.base.entries().empty()) json["attributes"] = AttributesJson(node.base);
  if (!node.per_sample.entries().empty()) json["per_sample"] = AttributesJson(node.per_sample);
  return json;
}

AnyBatchNode NodeOf(const Json& json) {
  return {.op = &FindOp(json.at("op").get<std::string>()),
          .base = AttributesOf(json, "attributes"),
          .per_sample = AttributesOf(json, "per_sample"),
          .inputs = ListOf(json.at("inputs"), IntegerOf<ValueId>),
          .outputs = json.contains("outputs") ? IntegerOf<int>(json.at("outputs")) : 1,
          .scope = json.contains("scope") ? TextOf(json.at("scope")) : ""};
}

Json GraphJson(const AnyBatchGraph& graph) {
  CheckNodes(graph);
  const auto port_json = [](const Port& port) { return Json::array({port.name, port.value}); };
  return {{"inputs", ListJson(graph.inputs, TextJson)},
          {"nodes", ListJson(graph.nodes, NodeJson)},
          {"outputs", ListJson(graph.outputs, port_json)}};
}

AnyBatchGraph GraphOf(const Json& json) {
  const auto port_of = [](const Json& port) {
    return Port{port.at(0).get<std::string>(), IntegerOf<ValueId>(port.at(1))};
  };
  AnyBatchGraph graph = {ListOf(json.at("inputs"), TextOf), ListOf(json.at("nodes"), NodeOf),
                         ListOf(json.at("outputs"), port_of)};
  CheckNodes(graph);
  if (FindPort(graph.outputs, kResult) == nullptr) throw BadInput("a graph has no result");
  return graph;
}

Json PhasesJson(const BothPhases& phases) {
  return {{"training", GraphJson(phases.training)}, {"evaluation", GraphJson(phases.evaluation)}};
}

BothPhases PhasesOf(const Json& json) {
  return {GraphOf(json.at("training")), GraphOf(json.at("evaluation"))};
}

Json FieldJson(const Field& field) {
  return {{"name", TextJson(field.name)},
          {"dtype", NameOf(field.type.dtype)},
          {"shape", field.type.shape}};
}

Field FieldOf(const Json& json) {
  const auto name = json.at("dtype").get<std::string>();
  const std::optional<DType> dtype = ParseDType(name);
  if (!dtype) throw BadInput("unknown type ", QuoteFileText(name));
  const Shape shape = ListOf(json.at("shape"), IntegerOf<int64_t>);
  if (shape.size() > kMostAxes) throw BadInput("a tensor has over ", kMostAxes, " axes");
  CheckShape(shape);
  return {TextOf(json.at("name")), {*dtype, shape}};
}

Json VariableJson(const StoredVariable& variable) {
  Json json = FieldJson({variable.name, variable.type});
  json["trainable"] = variable.trainable;
  if (variable.initializer) json["initializer"] = GraphJson(*variable.initializer);
  return json;
}

StoredVariable VariableOf(const Json& json) {
  const auto [name, type] = FieldOf(json);
  StoredVariable variable = {name, type, json.at("trainable").get<bool>()};
  if (json.contains("initializer")) variable.initializer = GraphOf(json.at("initializer"));
  return variable;
}

Model ModelOf(const Json& json) {
  Model model = {
      .samples = {ListOf(json.at("inputs"), FieldOf), ListOf(json.at("targets"), FieldOf)},
      .variables = ListOf(json.at("variables"), VariableOf),
      .outputs = PhasesOf(json.at("outputs")),
      .values_sha256 = json.at("values_sha256").get<std::string>()};
  if (json.contains("loss")) model.loss = PhasesOf(json.at("loss"));
  CheckVariables(model.variables);
  if (model.samples.inputs.empty()) throw BadInput("it has no inputs");
  if (model.samples.targets.size() != (model.loss ? 1 : 0))
    throw BadInput("its targets do not go with its loss");
  return model;
}

}  // namespace

bool IsForwardOp(const OpDef& op) {
  static const std::set<std::string_view> kBesidePointwise = {"argmax",
                                                              "attention",
                                                              "avg_pool",
                                                              "batch_norm",
                                                              "broadcast",
                                                              "concat",
                                                              "conv",
                                                              "cross_entropy",
                                                              "erf",
                                                              "fold",
                                                              "gather",
                                                              "iota",
                                                              "is_last",
                                                              "layer_norm",
                                                              "literal",
                                                              "matmul",
                                                              "max",
                                                              "max_pool",
                                                              "permute",
                                                              "random",
                                                              "reshape",
                                                              "rms_norm",
                                                              "scatter_add",
                                                              "softmax",
                                                              "split",
                                                              "stop_gradient",
                                                              "stride",
                                                              "sum",
                                                              "sin",
                                                              "cos",
                                                              "scatter_add_integers"};
  return op.pointwise || kBesidePointwise.contains(op.name);
}

void CheckVariables(const std::vector<StoredVariable>& variables) {
  std::set<std::string_view> names;
  for (const StoredVariable& variable : variables) {
    const std::string& name = variable.name;
    if (name.empty() || name.find('$') != std::string::npos || name == "__metadata__" ||
        !IsUtf8(name)) {
      throw BadInput("a variable cannot be called ", QuoteFileText(name),
                     ": a name is UTF-8 text without a $");
    }
    if (!names.insert(name).second)
      throw BadInput("two variables are called ", QuoteFileText(name));
    if (variable.trainable && variable.type.dtype != DType::kF32) {
      throw BadInput("the parameter ", QuoteFileText(name), " is ", ToString(variable.type),
                     ", but a job trains f32 parameters");
    }
  }
}

std::string Format(const Model& model) {
  Json json = {{"lockstep_traced_model", kFormat},
               {"inputs", ListJson(model.samples.inputs, FieldJson)},
               {"targets", ListJson(model.samples.targets, FieldJson)},
               {"variables", ListJson(model.variables, VariableJson)},
               {"outputs", PhasesJson(model.outputs)},
               {"values_sha256", model.values_sha256}};
  if (model.loss) json["loss"] = PhasesJson(*model.loss);
  std::string text = json.dump() + "\n";
  if (text.size() > kMostBytes) {
    throw BadInput("the model's graphs take ", BytesText(std::ssize(text)), ", but may take ",
                   BytesText(kMostBytes), ". Keep large constants in buffers");
  }
  return text;
}

Model Parse(const std::string& path) {
  const Json json = ReadJsonObject(path);
  const auto format = json.find("lockstep_traced_model");
  if (format == json.end() || !format->is_number_unsigned() || *format == 0)
    throw BadInput(path, ": this is not a model that Lockstep traced");
  if (*format > kFormat) {
    throw BadInput(path, ": it has format ", format->get<uint64_t>(),
                   ", and this release reads up to ", kFormat, ". Use a later release of Lockstep");
  }
  try {
    return ModelOf(json);
  } catch (const Json::exception& error) {
    throw BadInput(path, ": the file is damaged: ", JsonFault(error));
  } catch (const Error& error) {
    throw BadInput(path, ": the file is damaged, or from a later release: ", error.what());
  }
}

}  // namespace lockstep::traced
