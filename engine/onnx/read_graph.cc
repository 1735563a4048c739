#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "engine/onnx/arrays.h"
#include "engine/onnx/order.h"
#include "kernels/base/error.h"

namespace lockstep::onnx {
namespace {

using google::protobuf::internal::WireFormatLite;

Error NotAModel() { return BadInput("it is truncated, or is no ONNX file"); }

// Parses all of a message but one field, whose occurrences it returns unparsed. That keeps weights
// in the mapped file, where Protobuf would copy them.
std::vector<std::string_view> ParseAllBut(int field, std::string_view bytes,
                                          google::protobuf::MessageLite& message) {
  if (bytes.size() > INT32_MAX)
    throw BadInput("it is past Protobuf's limit of 2 GiB. Save it with external data");
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  std::vector<std::string_view> left;
  for (int begin = 0; begin < std::ssize(bytes); begin = stream.CurrentPosition()) {
    const uint32_t tag = stream.ReadTag();
    if (tag == WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      int size = 0;
      if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) throw NotAModel();
      left.push_back(bytes.substr(stream.CurrentPosition() - size, size));
    } else if (tag == 0 || !WireFormatLite::SkipField(&stream, tag) ||
               !message.MergeFromString(bytes.substr(begin, stream.CurrentPosition() - begin))) {
      throw NotAModel();
    }
  }
  return left;
}

int64_t OpsetOf(const Model& model) {
  for (const OperatorSet& set : model.opset_import()) {
    if (IsStandardDomain(set.domain())) return set.version();
  }
  throw NotAModel();
}

// Before opset 7, operands were lined up by an attribute.
void RefuseOldBroadcasts(const FileGraph& graph) {
  for (const Node& node : graph.nodes) {
    const auto has = [&](std::string_view name) {
      return std::ranges::count(node.attribute(), name, &Attribute::name) > 0;
    };
    if (graph.opset >= 7 || !has("broadcast") || !has("axis")) continue;
    throw BadInput(NameOfNode(node), " broadcasts as only opset ", graph.opset,
                   " does. Raise it with onnx.version_converter");
  }
}

}  // namespace

FileGraph ReadGraph(const std::string& path) {
  const SharedBytes file = MapFile(path);
  Model model;
  const std::vector<std::string_view> graphs =
      ParseAllBut(Model::kGraphFieldNumber, file.text(), model);
  if (graphs.size() != 1) throw NotAModel();
  const std::vector<std::string_view> initializers =
      ParseAllBut(Graph::kInitializerFieldNumber, graphs[0], *model.mutable_graph());
  model.DiscardUnknownFields();
  const Graph& whole = model.graph();
  if (whole.output().empty()) throw BadInput("its graph has no output. It may be truncated");
  if (!whole.sparse_initializer().empty()) throw BadInput("sparse initializers are not supported");

  FileGraph graph = {.paths = {path}, .opset = OpsetOf(model), .producer = model.producer_name()};
  ExternalFiles external(path);
  for (const std::string_view bytes : initializers) {
    Tensor tensor;
    SharedBytes raw;
    for (const std::string_view data : ParseAllBut(Tensor::kRawDataFieldNumber, bytes, tensor))
      raw = {std::as_bytes(std::span(data)), file.owner, file.is_mapped};
    if (tensor.name().empty() ||
        !graph.initializers.emplace(tensor.name(), ArrayOf(tensor, raw, &external)).second)
      throw BadInput("the name of an initializer, ", QuoteFileText(tensor.name()),
                     ", is not its own");
  }
  for (const auto& [other, bytes] : external.opened()) graph.paths.push_back(other);
  for (const ValueInfo& input : whole.input()) {
    if (!graph.initializers.contains(input.name())) graph.inputs.push_back(input);
  }
  for (const ValueInfo& output : whole.output()) graph.outputs.push_back(output.name());
  for (const Entry& entry : whole.metadata_props()) {
    if (entry.key() == "pkg.torch.export.ExportedProgram.graph_signature")
      graph.signature = entry.value();
  }
  graph.nodes = WithoutFunctions(model);
  SortNodes(graph);
  RefuseOldBroadcasts(graph);
  return graph;
}

bool IsStandardDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string NameOfNode(const Node& node) {
  if (!node.name().empty() || node.output().empty()) return "node " + QuoteFileText(node.name());
  return "the node that makes " + QuoteFileText(node.output(0));
}

}  // namespace lockstep::onnx
