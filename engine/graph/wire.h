#pragma once

#include "engine/graph/graph.h"

// A graph's Protobuf form.
namespace lockstep {

namespace proto {
class Graph;
class TensorType;
class Value;
}  // namespace proto

proto::TensorType ToProto(const TensorType& type);
proto::Value ToProto(const Value& value);
proto::Graph ToProto(const Graph& graph);

// Both throw unless the message is well formed.
TensorType FromProto(const proto::TensorType& message);
Value FromProto(const proto::Value& message);
Graph FromProto(const proto::Graph& message);

}  // namespace lockstep
