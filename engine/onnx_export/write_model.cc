#include "engine/onnx_export/write_model.h"

#include <filesystem>
#include <optional>

#include "engine/onnx_export/graph_builder.h"
#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep::onnx_export {
namespace {

// What precedes the bytes of a field in Protobuf's encoding: its tag and its length.
std::string FieldHead(int number, int64_t bytes) {
  constexpr int kLengthDelimited = 2;
  std::string head;
  for (int64_t varint : {int64_t{number << 3 | kLengthDelimited}, bytes}) {
    for (; varint >= 0x80; varint >>= 7) head += static_cast<char>((varint & 0x7f) | 0x80);
    head += static_cast<char>(varint);
  }
  return head;
}

onnx::Tensor Described(const NamedTensorType& weight) {
  onnx::Tensor tensor;
  tensor.set_name(weight.name);
  tensor.set_data_type(OnnxTypeOf(weight.type.dtype));
  tensor.mutable_dims()->Assign(weight.type.shape.begin(), weight.type.shape.end());
  return tensor;
}

void AppendValues(const NamedTensorType& weight, const TensorSource& source, AtomicFile& file) {
  std::vector<char> chunk;
  for (int64_t offset = 0; offset < weight.type.bytes(); offset += kSafetensorsChunkBytes) {
    chunk.resize(std::min(kSafetensorsChunkBytes, weight.type.bytes() - offset));
    source(weight.name, offset, std::as_writable_bytes(std::span(chunk)));
    file.Append({chunk.data(), chunk.size()});
  }
}

// A message's fields may come in any order, so the weights can follow the rest of the graph.
void AppendModel(onnx::Model model, const std::vector<NamedTensorType>& weights,
                 const TensorSource& source, AtomicFile& file) {
  const std::string graph = model.graph().SerializeAsString();
  model.clear_graph();
  std::vector<std::string> heads;
  int64_t graph_bytes = std::ssize(graph);
  for (const NamedTensorType& weight : weights) {
    const int64_t bytes = weight.type.bytes();
    const std::string tensor =
        Described(weight).SerializeAsString() + FieldHead(onnx::Tensor::kRawDataFieldNumber, bytes);
    heads.push_back(FieldHead(onnx::Graph::kInitializerFieldNumber, std::ssize(tensor) + bytes) +
                    tensor);
    graph_bytes += std::ssize(heads.back()) + bytes;
  }
  file.Append(model.SerializeAsString() + FieldHead(onnx::Model::kGraphFieldNumber, graph_bytes));
  file.Append(graph);
  for (size_t i = 0; i < weights.size(); ++i) {
    file.Append(heads[i]);
    AppendValues(weights[i], source, file);
  }
}

void AppendExternally(const std::vector<NamedTensorType>& weights, const TensorSource& source,
                      const std::string& location, AtomicFile& data, onnx::Graph& graph) {
  constexpr int64_t kPageBytes = 4096;  // So that a runtime can map each weight.
  int64_t offset = 0;
  for (const NamedTensorType& weight : weights) {
    const int64_t gap = -offset & (kPageBytes - 1);
    data.Append(std::string(gap, '\0'));
    offset += gap;
    onnx::Tensor& tensor = *graph.add_initializer() = Described(weight);
    tensor.set_data_location(onnx::Tensor::EXTERNAL);
    const auto add = [&](const char* key, const std::string& value) {
      onnx::Entry& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    add("location", location);
    add("offset", std::to_string(offset));
    add("length", std::to_string(weight.type.bytes()));
    AppendValues(weight, source, data);
    offset += weight.type.bytes();
  }
}

}  // namespace

std::vector<std::string> WriteModel(onnx::Model model, const std::vector<NamedTensorType>& weights,
                                    const TensorSource& source, bool external,
                                    const std::string& path) {
  namespace fs = std::filesystem;
  std::vector<std::string> files = {path};
  if (external) files.push_back(path + ".data");
  std::error_code ignored;
  for (const std::string& file : files) {
    if (fs::exists(fs::symlink_status(file, ignored)))
      throw BadInput(file, " exists, and is left as it is. Choose another name");
  }
  AtomicFile file(path);
  if (!external) {
    AppendModel(std::move(model), weights, source, file);
    file.PublishNew();
    return files;
  }
  AtomicFile data(files[1]);
  AppendExternally(weights, source, fs::path(files[1]).filename(), data, *model.mutable_graph());
  AppendModel(std::move(model), {}, source, file);
  data.PublishNew();
  try {
    file.PublishNew();
  } catch (const Error&) {
    fs::remove(files[1], ignored);
    throw;
  }
  return files;
}

}  // namespace lockstep::onnx_export
