#include "engine/graph/wire.h"

#include "engine/graph/verifier.h"
#include "engine/ops/registry.h"
#include "kernels/base/error.h"
#include "proto/graph.pb.h"

namespace lockstep {
namespace {

using PortMessages = google::protobuf::RepeatedPtrField<proto::Port>;

template <typename T>
std::vector<T> ToVector(const google::protobuf::RepeatedField<T>& field) {
  return {field.begin(), field.end()};
}

void Encode(int64_t value, proto::Attribute& message) { message.set_integer(value); }
void Encode(double value, proto::Attribute& message) { message.set_real(value); }
void Encode(const std::string& value, proto::Attribute& message) { message.set_text(value); }
void Encode(const std::vector<int64_t>& values, proto::Attribute& message) {
  message.mutable_integers()->mutable_values()->Assign(values.begin(), values.end());
}

void Encode(const Placement& placement, proto::Placement& message) {
  message.set_kind(static_cast<proto::Placement::Kind>(placement.kind));
  message.set_dim(placement.dim);
  message.set_outer(placement.outer);
  message.set_parts(placement.bounds.parts());
  message.set_units(placement.bounds.units());
  message.set_unit(placement.bounds.unit());
}

void Encode(const Node& node, proto::Node& message) {
  message.set_op(node.op->name);
  for (const auto& [name, value] : node.attributes.entries()) {
    proto::Attribute& attribute = *message.add_attributes();
    attribute.set_name(name);
    std::visit([&](const auto& held) { Encode(held, attribute); }, value);
  }
  message.mutable_inputs()->Assign(node.inputs.begin(), node.inputs.end());
  message.mutable_outputs()->Assign(node.outputs.begin(), node.outputs.end());
  message.set_scope(node.scope);
  message.set_block(node.section.block);
  message.set_backward(node.section.backward);
}

void Encode(const std::vector<Port>& ports, PortMessages& messages) {
  for (const Port& port : ports) {
    proto::Port& message = *messages.Add();
    message.set_name(port.name);
    message.set_value(port.value);
  }
}

Attribute Decode(const proto::Attribute& message) {
  if (message.has_integer()) return message.integer();
  if (message.has_real()) return message.real();
  if (message.has_text()) return message.text();
  return ToVector(message.integers().values());
}

Placement Decode(const proto::Placement& message) {
  if (!proto::Placement::Kind_IsValid(message.kind())) throw BadInput("unknown kind of placement");
  return {
      static_cast<Placement::Kind>(message.kind()), message.dim(), message.outer(),
      message.parts() == 0 ? Bounds() : Bounds(message.units(), message.parts(), message.unit())};
}

Node Decode(const proto::Node& message) {
  Node node = {&FindOp(message.op()),
               {},
               ToVector(message.inputs()),
               ToVector(message.outputs()),
               message.scope(),
               {message.block(), message.backward()}};
  for (const proto::Attribute& attribute : message.attributes()) {
    node.attributes.Set(attribute.name(), Decode(attribute));
  }
  return node;
}

std::vector<Port> Decode(const PortMessages& messages) {
  std::vector<Port> ports;
  for (const proto::Port& message : messages) ports.push_back({message.name(), message.value()});
  return ports;
}

}  // namespace

proto::TensorType ToProto(const TensorType& type) {
  proto::TensorType message;
  message.set_dtype(NameOf(type.dtype));
  message.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
  return message;
}

proto::Value ToProto(const Value& value) {
  proto::Value message;
  *message.mutable_type() = ToProto(value.type);
  if (!value.placement.replicated()) Encode(value.placement, *message.mutable_placement());
  return message;
}

proto::Graph ToProto(const Graph& graph) {
  proto::Graph message;
  for (const Value& value : graph.values) *message.add_values() = ToProto(value);
  Encode(graph.inputs, *message.mutable_inputs());
  for (const Node& node : graph.nodes) Encode(node, *message.add_nodes());
  Encode(graph.outputs, *message.mutable_outputs());
  return message;
}

TensorType FromProto(const proto::TensorType& message) {
  const std::optional<DType> dtype = ParseDType(message.dtype());
  if (!dtype) throw BadInput("unknown type \"", message.dtype(), "\"");
  return {*dtype, ToVector(message.shape())};
}

Value FromProto(const proto::Value& message) {
  return {FromProto(message.type()),
          message.has_placement() ? Decode(message.placement()) : Placement()};
}

Graph FromProto(const proto::Graph& message) {
  Graph graph = {.inputs = Decode(message.inputs()), .outputs = Decode(message.outputs())};
  for (const proto::Value& value : message.values()) graph.values.push_back(FromProto(value));
  for (const proto::Node& node : message.nodes()) graph.nodes.push_back(Decode(node));
  return Verified(std::move(graph), "its Protobuf form");
}

}  // namespace lockstep
