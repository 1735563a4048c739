#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "comm/communicator.h"
#include "engine/graph/graph.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tensor.h"
#include "gmock/gmock.h"
#include "kernels/device.h"

namespace lockstep {

using NamedTensors = std::map<std::string, Tensor>;
using NamedValues = std::map<std::string, std::vector<double>>;

// Opens a device, on which this thread's eager ops then run.
class TestDevice {
 public:
  explicit TestDevice(std::string_view name = "reference", int threads = 1);
  Device& operator*() const { return *device_; }

 private:
  std::unique_ptr<Device> device_;
  DeviceScope scope_;
};

// Seeded test data.
class Draws {
 public:
  explicit Draws(int seed) : engine_(seed) {}

  // Both ends included.
  int64_t Int(int64_t least, int64_t most);
  bool Flip() { return Int(0, 1) == 1; }
  // Mostly 1 to 4, and now and then 0.
  int64_t Size();
  Shape Sizes(int64_t rank);
  // With some leading axes dropped, and some others of size 1.
  Shape BroadcastsTo(const Shape& shape);
  Axes Permutation(int64_t rank);
  // Uniform values. Half of the tensors are permuted slices of a larger one.
  Tensor Values(const TensorType& type, double least = -2, double most = 2);

 private:
  Tensor RowMajorValues(const TensorType& type, double least, double most);

  std::mt19937 engine_;
};

std::vector<std::byte> BytesOfTensor(const Tensor& tensor);
std::vector<double> ValuesOfBytes(DType dtype, const std::vector<std::byte>& bytes);

// Runs this rank's part of a graph, from the inputs' global values. Every port is read back after.
NamedValues RunGraph(const Graph& graph, const NamedTensors& inputs,
                     Communicator* communicator = nullptr);

std::vector<std::string> OpNames(const Graph& graph);

// Within `tolerance` times the larger of 1 and the largest expected magnitude.
testing::Matcher<const std::vector<double>&> Near(const std::vector<double>& expected,
                                                  double tolerance);

}  // namespace lockstep
