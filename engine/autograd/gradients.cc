#include "engine/autograd/gradients.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "engine/tensor/tape.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

struct LatestFirst {
  bool operator()(const TapeEntry* a, const TapeEntry* b) const {
    return a->sequence > b->sequence;
  }
};

// Entries are visited latest first, so each has its whole gradient when its turn comes.
class ReverseWalk {
 public:
  void Add(const TapeEdge& edge, const Tensor& gradient) {
    Tensors& sums = pending_[edge.entry.get()];
    sums.resize(std::max<size_t>(edge.entry->outputs.size(), 1));
    Tensor& sum = sums[edge.output];
    sum = sum.defined() ? sum + gradient : gradient;
  }

  // Returns the gradients of the outputs of the entries in `kept`.
  std::map<const TapeEntry*, Tensors> Run(const std::set<const TapeEntry*>& kept) {
    std::map<const TapeEntry*, Tensors> results;
    while (!pending_.empty()) {
      const auto next = pending_.extract(pending_.begin());
      if (kept.contains(next.key())) results[next.key()] = next.mapped();
      if (next.key()->op != nullptr) Propagate(*next.key(), next.mapped());
    }
    return results;
  }

 private:
  void Propagate(const TapeEntry& entry, Tensors output_grads) {
    if (entry.op->gradient == nullptr) throw BadInput(entry.op->name, " has no gradient");
    entry.CheckUnchanged();
    const NameScope scope(entry.scope);
    const SectionScope section({entry.block, /*backward=*/true});
    if (entry.op->auxiliary_outputs) output_grads.resize(1);
    for (size_t i = 0; i < output_grads.size(); ++i) {
      if (!output_grads[i].defined()) output_grads[i] = Full(entry.outputs[i].type(), 0);
    }
    std::vector<bool> wanted;
    wanted.reserve(entry.sources.size());
    for (const TapeEdge& source : entry.sources) wanted.push_back(source.entry != nullptr);
    const Tensors input_grads = entry.op->gradient(
        {entry.inputs, entry.outputs, entry.attributes, output_grads, output_grads[0], wanted});
    for (size_t i = 0; i < std::min(input_grads.size(), wanted.size()); ++i) {
      if (wanted[i] && input_grads[i].defined()) Add(entry.sources[i], input_grads[i]);
    }
  }

  std::map<const TapeEntry*, Tensors, LatestFirst> pending_;
};

}  // namespace

Tensors Gradients(const Tensor& value, const Tensors& tensors) {
  if (value.elements() != 1) {
    throw BadInput("a gradient is taken of a single value, not of ", ToString(value.type()));
  }
  std::set<const TapeEntry*> kept;
  for (const Tensor& tensor : tensors) {
    if (!tensor.requires_grad()) {
      throw BadInput("a ", ToString(tensor.type()),
                     " tensor is off the tape: call RequireGrad first");
    }
    kept.insert(tensor.impl().origin.entry.get());
  }
  const NoGrad no_grad;
  ReverseWalk walk;
  if (value.requires_grad()) walk.Add(value.impl().origin, Full(value.type(), 1));
  const std::map<const TapeEntry*, Tensors> found = walk.Run(kept);

  Tensors gradients;
  for (const Tensor& tensor : tensors) {
    const TapeEdge& origin = tensor.impl().origin;
    const auto entry = found.find(origin.entry.get());
    gradients.push_back(entry == found.end() ? Tensor() : entry->second[origin.output]);
  }
  return gradients;
}

}  // namespace lockstep
