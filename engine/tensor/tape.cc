#include "engine/tensor/tape.h"

#include <algorithm>
#include <atomic>

#include "engine/tensor/context.h"

namespace lockstep {
namespace {

std::atomic<int64_t> next_sequence = 0;

Tensors Snapshots(const Tensors& tensors) {
  Tensors snapshots;
  snapshots.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    TensorImpl& kept = snapshots.emplace_back(Detached(tensor)).impl();
    if (kept.storage && !kept.kept_version) kept.kept_version = kept.storage->version;
  }
  return snapshots;
}

// Null if the step stays off the tape.
std::shared_ptr<TapeEntry> Record(const Tensors& inputs, const Tensors& outputs,
                                  size_t with_gradients) {
  if (std::ranges::none_of(inputs, &Tensor::requires_grad) || NoGrad::Active()) return nullptr;
  auto entry = std::make_shared<TapeEntry>();
  entry->scope = NameScope::Current();
  entry->block = SectionScope::Current().block;
  entry->sources.reserve(inputs.size());
  for (const Tensor& input : inputs) entry->sources.push_back(input.impl().origin);
  entry->outputs = Snapshots(outputs);
  for (size_t i = 0; i < with_gradients; ++i) {
    if (IsFloat(outputs[i].dtype())) outputs[i].impl().origin = {entry, static_cast<int>(i)};
  }
  return entry;
}

}  // namespace

TapeEntry::TapeEntry() : sequence(next_sequence++) {}

// A loop, since letting each entry destroy the one before would overflow the stack on a long tape.
TapeEntry::~TapeEntry() {
  while (!sources.empty()) {
    const std::shared_ptr<TapeEntry> source = std::move(sources.back().entry);
    sources.pop_back();
    if (source.use_count() != 1) continue;
    for (TapeEdge& edge : source->sources) sources.push_back(std::move(edge));
    source->sources.clear();
  }
}

void RecordOnTape(const OpDef& op, const Attributes& attributes, const Tensors& inputs,
                  const Tensors& outputs) {
  if (!IsFloat(outputs[0].dtype())) return;
  if (const auto entry = Record(inputs, outputs, op.auxiliary_outputs ? 1 : outputs.size())) {
    entry->op = &op;
    entry->attributes = attributes;
    entry->inputs = Snapshots(inputs);
  }
}

void RecordOnTape(GradientRule rule, const Tensors& inputs, const Tensors& outputs) {
  if (const auto entry = Record(inputs, outputs, outputs.size())) entry->rule = std::move(rule);
}

Tensor Detached(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return Tensor(TensorImpl{impl.type, impl.storage, impl.strides, impl.offset, impl.kept_version,
                           impl.trace, impl.value});
}

}  // namespace lockstep
