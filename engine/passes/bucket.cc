#include "engine/passes/bucket.h"

#include <algorithm>

#include "engine/graph/verifier.h"
#include "engine/ops/registry.h"

namespace lockstep {
namespace {

struct Bucket {
  Node node;
  int64_t bytes = 0;
  size_t position = 0;  // How many of the other nodes come before it.
};

}  // namespace

Graph BucketCollectives(Graph graph, int64_t bucket_bytes) {
  std::vector<Node> others;
  std::vector<Bucket> buckets;
  std::vector<size_t> ready_at(graph.values.size());
  bool in_run = false;
  for (Node& node : graph.nodes) {
    if (!IsOp(&node, "all_reduce")) {
      for (ValueId output : node.outputs) ready_at[output] = others.size() + 1;
      others.push_back(std::move(node));
      in_run = false;
      continue;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const TensorType& type = graph.type(node.inputs[i]);
      if (!in_run || buckets.back().bytes >= bucket_bytes ||
          graph.type(buckets.back().node.inputs[0]).dtype != type.dtype) {
        const size_t earliest = in_run ? buckets.back().position : 0;
        buckets.push_back({{.op = node.op, .scope = node.scope}, 0, earliest});
      }
      in_run = true;
      Bucket& bucket = buckets.back();
      bucket.node.inputs.push_back(node.inputs[i]);
      bucket.node.outputs.push_back(node.outputs[i]);
      bucket.bytes += type.bytes();
      bucket.position = std::max(bucket.position, ready_at[node.inputs[i]]);
    }
  }

  std::stable_sort(buckets.begin(), buckets.end(),
                   [](const Bucket& a, const Bucket& b) { return a.position < b.position; });
  graph.nodes.clear();
  auto bucket = buckets.begin();
  for (size_t position = 0; position <= others.size(); ++position) {
    for (; bucket != buckets.end() && bucket->position == position; ++bucket) {
      graph.nodes.push_back(std::move(bucket->node));
    }
    if (position < others.size()) graph.nodes.push_back(std::move(others[position]));
  }
  return Verified(std::move(graph), "bucket collectives");
}

}  // namespace lockstep
