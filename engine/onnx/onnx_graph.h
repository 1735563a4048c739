#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/formats/stored_array.h"
#include "proto/onnx.pb.h"

namespace lockstep::onnx {

inline constexpr int kMostNodes = 1'000'000;

// A file's graph, with its functions written out, and each node after those that it reads.
struct FileGraph {
  std::vector<std::string> paths;  // The file, then those of its external data.
  int64_t opset = 0;
  std::string producer;
  std::string signature;  // PyTorch's list of the module's parameters and buffers, if it left one.
  std::vector<Node> nodes;
  std::vector<ValueInfo> inputs;  // Without those that have an initializer.
  std::vector<std::string> outputs;
  std::map<std::string, StoredArray> initializers;  // Left in their files.
};

// Throws kBadInput, without the path, for a file that is not a whole, acyclic graph.
FileGraph ReadGraph(const std::string& path);

bool IsStandardDomain(const std::string& domain);
// As messages name it.
std::string NameOfNode(const Node& node);

}  // namespace lockstep::onnx
