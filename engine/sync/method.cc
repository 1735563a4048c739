#include "engine/sync/method.h"

#include <algorithm>

#include "engine/ops/placement_ops.h"
#include "engine/sync/bf16_sums.h"
#include "kernels/base/rounding.h"

namespace lockstep {
namespace {

class Bf16AllReduce final : public SyncMethod {
 public:
  using SyncMethod::SyncMethod;

  SyncCost Cost() const override { return {SyncMethod::Cost().sent_bytes / 2}; }
  Graph Finish(Graph graph) const override { return NarrowMarkedSums(std::move(graph)); }
};

}  // namespace

SyncCost SyncMethod::Cost() const {
  return {SentToSum(static_cast<double>(ElementsIn(synced_.parameters)))};
}

double SyncMethod::SentToSum(double floats) const {
  return 2 * floats * sizeof(float) * (synced_.replicas - 1) / synced_.replicas;
}

// Batch norm cannot train on a lone sample, and its micro-batches stay whole.
SampleRange SyncMethod::ShareApart(int64_t batch, int replica) const {
  const int64_t unit = synced_.has_batch_norm ? synced_.micro_batch.value_or(1) : 1;
  const int64_t most = synced_.has_batch_norm && !synced_.micro_batch ? batch / 2 : batch;
  const auto sharers = static_cast<int>(std::clamp<int64_t>(most, 1, synced_.replicas));
  if (replica >= sharers) return {};
  const Bounds units(DivideUp(batch, unit), sharers);
  return {std::min(batch, units[replica] * unit), std::min(batch, units[replica + 1] * unit)};
}

std::unique_ptr<SyncMethod> MakeSyncMethod(const SyncConfig& config, Synced synced) {
  return std::visit(
      [&]<typename Config>(const Config& method) -> std::unique_ptr<SyncMethod> {
        if constexpr (std::is_same_v<Config, AllReduceConfig>) {
          if (method.bf16) return std::make_unique<Bf16AllReduce>(std::move(synced));
          return std::make_unique<SyncMethod>(std::move(synced));
        } else {
          return MakeSyncMethod(method, std::move(synced));
        }
      },
      config);
}

int64_t ElementsIn(const NamedTypes& tensors) {
  int64_t count = 0;
  for (const auto& [name, type] : tensors) count += NumElements(type.shape);
  return count;
}

SyncState Residual(std::string name, const Shape& shape, int replicas) {
  return {std::move(name), {DType::kF32, replicas > 1 ? shape : Shape{0}}, PerReplica::kDropped};
}

// Only sums that are next to each other share a bucket.
void SumOverReplicas(NamedTensors& terms) {
  for (auto& [name, term] : terms) term = AllReduce(term, kDataGroup);
}

Graph WithPrefix(Graph graph, const NamedTypes& tensors, const std::string& prefix) {
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      if (tensors.contains(port.name)) port.name.insert(0, prefix);
    }
  }
  return graph;
}

}  // namespace lockstep
