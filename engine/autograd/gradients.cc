#include "engine/autograd/gradients.h"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_set>

#include "engine/ops/ops.h"
#include "engine/tensor/context.h"
#include "engine/tensor/eager.h"
#include "engine/tensor/tape.h"

namespace lockstep {
namespace {

using Entry = std::shared_ptr<TapeEntry>;
using EntrySet = std::unordered_set<const TapeEntry*>;

struct LatestFirst {
  bool operator()(const Entry& a, const Entry& b) const { return a->sequence > b->sequence; }
};

// The entries that the values depend on, and that depend on none of the goals.
EntrySet Bystanders(const Tensors& values, const EntrySet& goals) {
  EntrySet reached;
  std::vector<const TapeEntry*> order;
  const auto reach = [&](const TapeEdge& edge) {
    if (edge.entry && reached.insert(edge.entry.get()).second) order.push_back(edge.entry.get());
  };
  for (const Tensor& value : values) reach(value.impl().origin);
  for (size_t next = 0; next < order.size();) std::ranges::for_each(order[next++]->sources, reach);
  std::ranges::sort(order, {}, &TapeEntry::sequence);
  const auto matters = [&](const TapeEdge& edge) {
    return edge.entry && !reached.contains(edge.entry.get());
  };
  for (const TapeEntry* entry : order) {
    if (goals.contains(entry) || std::ranges::any_of(entry->sources, matters)) reached.erase(entry);
  }
  return reached;
}

Tensor Attached(const Tensor& kept, TapeEdge origin) {
  Tensor attached(kept.impl());
  attached.impl().origin = std::move(origin);
  return attached;
}

// Entries are visited latest first, so each has its whole gradient when its turn comes.
class ReverseWalk {
 public:
  ReverseWalk(WalkOptions options, EntrySet skipped)
      : options_(options), skipped_(std::move(skipped)), no_grad_(!options.record) {}

  // Calls `visit` with each entry and the gradients of its outputs.
  template <typename Visit>
  void Run(const Tensors& values, const Tensors& seeds, const Visit& visit) {
    if (values.size() != seeds.size()) throw BadInput("each value needs a gradient to start from");
    for (size_t i = 0; i < values.size(); ++i) {
      if (seeds[i].type() != values[i].type()) {
        throw BadInput(ToString(seeds[i].type()), " is no gradient of ",
                       ToString(values[i].type()));
      }
      Add(values[i].impl().origin, seeds[i]);
    }
    while (!pending_.empty()) {
      auto next = pending_.extract(pending_.begin());
      visit(*next.key(), next.mapped());
      const auto wanted = [&](const TapeEdge& source) { return IsWanted(source); };
      if (std::ranges::none_of(next.key()->sources, wanted)) continue;
      try {
        Propagate(next.key(), std::move(next.mapped()));
      } catch (const eager::StaleOperand& stale) {
        const OpDef* op = next.key()->op;
        throw BadInput("an operand of ", op != nullptr ? op->name : "a step", " ", stale.what());
      }
      if (options_.release) Release(*next.key());
    }
  }

 private:
  bool IsWanted(const TapeEdge& edge) const {
    return edge.entry != nullptr && !skipped_.contains(edge.entry.get());
  }

  // A tape may pass from one device to another.
  static std::optional<DeviceScope> OnDeviceOf(const Tensor& tensor) {
    if (!tensor.impl().storage) return std::nullopt;
    return std::optional<DeviceScope>(std::in_place, tensor.impl().storage->device);
  }

  void Add(const TapeEdge& edge, const Tensor& gradient) {
    if (!IsWanted(edge) || !gradient.defined()) return;
    const auto on_device = OnDeviceOf(gradient);
    Tensors& sums = pending_[edge.entry];
    sums.resize(std::max<size_t>(edge.entry->outputs.size(), 1));
    Tensor& sum = sums[edge.output];
    sum = sum.defined() ? sum + gradient : gradient;
  }

  void Propagate(const Entry& entry, Tensors output_grads) {
    const OpDef* op = entry->op;
    if (op != nullptr && op->gradient == nullptr) throw BadInput(op->name, " has no gradient");
    const auto on_device = OnDeviceOf(entry->outputs[0]);
    const NameScope scope(entry->scope);
    const SectionScope section({entry->block, /*backward=*/true});
    const bool has_statistics = op != nullptr && op->auxiliary_outputs;
    if (has_statistics) output_grads.resize(1);
    for (size_t i = 0; i < output_grads.size(); ++i) {
      if (!output_grads[i].defined()) output_grads[i] = Full(entry->outputs[i].type(), 0);
    }
    Tensors inputs = entry->inputs;
    Tensors outputs = entry->outputs;
    if (options_.record && op != nullptr) {
      for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Attached(inputs[i], entry->sources[i]);
      if (has_statistics && op->composed != nullptr) {
        // Its fused gradient takes the statistics for constants. These entries are later than all
        // that are pending, so the walk goes through them instead.
        return Add(op->composed(inputs, entry->attributes)[0].impl().origin, output_grads[0]);
      }
      for (int i = 0; i < std::ssize(output_grads); ++i)
        outputs[i] = Attached(outputs[i], {entry, i});
    }
    std::vector<bool> wanted;
    wanted.reserve(entry->sources.size());
    for (const TapeEdge& source : entry->sources) wanted.push_back(IsWanted(source));
    const GradientArgs args = {inputs,       outputs,         entry->attributes,
                               output_grads, output_grads[0], wanted};
    const Tensors input_grads = op != nullptr ? op->gradient(args) : entry->rule(args);
    for (size_t i = 0; i < std::min(input_grads.size(), wanted.size()); ++i) {
      Add(entry->sources[i], input_grads[i]);
    }
  }

  // The types stay, since some gradients need no more.
  void Release(const TapeEntry& entry) {
    for (const Tensors* operands : {&entry.inputs, &entry.outputs}) {
      for (const Tensor& operand : *operands) {
        std::shared_ptr<Storage>& storage = operand.impl().storage;
        if (!storage) continue;
        if (!released_ || &released_->device != &storage->device) {
          released_ = std::make_shared<Storage>(storage->device, nullptr, /*version=*/-1);
        }
        storage = released_;
      }
    }
  }

  WalkOptions options_;
  EntrySet skipped_;
  NoGrad no_grad_;
  std::map<Entry, Tensors, LatestFirst> pending_;
  std::shared_ptr<Storage> released_;
};

}  // namespace

Tensors Gradients(const Tensor& value, const Tensors& tensors) {
  if (value.elements() != 1) {
    throw BadInput("a gradient is taken of a single value, not of ", ToString(value.type()));
  }
  return Gradients({value}, {Full(value.type(), 1)}, tensors, {});
}

Tensors Gradients(const Tensors& values, const Tensors& seeds, const Tensors& tensors,
                  WalkOptions options) {
  EntrySet goals;
  for (const Tensor& tensor : tensors) {
    if (!tensor.requires_grad()) {
      throw BadInput("a ", ToString(tensor.type()),
                     " tensor is off the tape: call RequireGrad first");
    }
    goals.insert(tensor.impl().origin.entry.get());
  }
  std::map<const TapeEntry*, Tensors> found;
  ReverseWalk(options, Bystanders(values, goals))
      .Run(values, seeds, [&](const TapeEntry& entry, const Tensors& output_grads) {
        if (goals.contains(&entry)) found[&entry] = output_grads;
      });

  Tensors gradients;
  for (const Tensor& tensor : tensors) {
    const TapeEdge& origin = tensor.impl().origin;
    const auto entry = found.find(origin.entry.get());
    gradients.push_back(entry == found.end() ? Tensor() : entry->second[origin.output]);
  }
  return gradients;
}

void Backward(const Tensors& values, const Tensors& seeds, WalkOptions options) {
  ReverseWalk(options, {}).Run(values, seeds, [](const TapeEntry& entry, const Tensors& grads) {
    const auto observer = entry.observer;  // It may replace itself.
    for (int i = 0; observer && i < std::ssize(grads); ++i) {
      if (grads[i].defined()) observer(i, grads[i]);
    }
  });
}

}  // namespace lockstep
