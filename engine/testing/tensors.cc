#include "engine/testing/tensors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/ops/ops.h"
#include "engine/ops/placement_ops.h"
#include "engine/passes/localize.h"
#include "engine/runtime/workspace.h"
#include "kernels/devices.h"

namespace lockstep {

TestDevice::TestDevice(std::string_view name, int threads)
    : device_(OpenDevice(name, {.threads = threads})), scope_(*device_) {}

int64_t Draws::Int(int64_t least, int64_t most) {
  return std::uniform_int_distribution(least, most)(engine_);
}

int64_t Draws::Size() { return Int(0, 11) == 0 ? 0 : Int(1, 4); }

Shape Draws::Sizes(int64_t rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = Size();
  return shape;
}

Shape Draws::BroadcastsTo(const Shape& shape) {
  Shape smaller(shape.begin() + (Flip() ? 0 : Int(0, std::ssize(shape))), shape.end());
  for (int64_t& size : smaller) size = Int(0, 3) == 0 ? 1 : size;
  return smaller;
}

Axes Draws::Permutation(int64_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::shuffle(axes.begin(), axes.end(), engine_);
  return axes;
}

Tensor Draws::RowMajorValues(const TensorType& type, double least, double most) {
  std::vector<double> values(NumElements(type.shape));
  for (double& value : values) value = std::uniform_real_distribution(least, most)(engine_);
  return {type, values};
}

Tensor Draws::Values(const TensorType& type, double least, double most) {
  if (type.shape.empty() || Flip()) return RowMajorValues(type, least, most);
  const Axes order = Permutation(std::ssize(type.shape));
  TensorType stored = type;
  for (size_t i = 0; i < order.size(); ++i) stored.shape[order[i]] = type.shape[i];
  const int64_t length = stored.shape.back()++;
  return Permute(Slice(RowMajorValues(stored, least, most), -1, 1, length + 1), order);
}

std::vector<std::byte> BytesOfTensor(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.type().bytes());
  for (int64_t i = 0; double value : tensor.ToVector()) {
    StoreElement(tensor.dtype(), bytes.data(), i++, value);
  }
  return bytes;
}

std::vector<double> ValuesOfBytes(DType dtype, const std::vector<std::byte>& bytes) {
  std::vector<double> values(bytes.size() / SizeOf(dtype));
  for (int64_t i = 0; double& value : values) value = LoadElement(dtype, bytes.data(), i++);
  return values;
}

NamedValues RunGraph(const Graph& graph, const NamedTensors& inputs, Communicator* communicator) {
  const int rank = communicator != nullptr ? communicator->rank() : 0;
  const Graph local = Localize(graph, rank);
  Workspace workspace(DeviceScope::Current());
  Executable& executable = workspace.Add(local);
  workspace.Allocate();
  for (const auto& [name, id] : graph.inputs) {
    if (FindPort(local.inputs, name) == nullptr) continue;
    Tensor mine = inputs.at(name);
    if (const Placement& placement = graph.values[id].placement; placement.sharded()) {
      mine = Slice(mine, placement.dim, placement.bounds[rank], placement.bounds[rank + 1]);
    }
    workspace.Write(name, BytesOfTensor(mine));
  }
  executable.Run(Groups(kDataGroup, communicator));

  NamedValues results;
  for (const auto* ports : {&local.inputs, &local.outputs}) {
    for (const auto& [name, id] : *ports) {
      const TensorType& type = local.type(id);
      std::vector<std::byte> bytes(type.bytes());
      workspace.Read(name, bytes);
      results[name] = ValuesOfBytes(type.dtype, bytes);
    }
  }
  return results;
}

std::vector<std::string> OpNames(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) names.emplace_back(node.op->name);
  return names;
}

testing::Matcher<const std::vector<double>&> Near(const std::vector<double>& expected,
                                                  double tolerance) {
  double largest = 1;
  for (double value : expected)
    largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  return testing::Pointwise(testing::DoubleNear(tolerance * largest), expected);
}

}  // namespace lockstep
