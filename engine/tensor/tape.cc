#include "engine/tensor/tape.h"

#include <algorithm>
#include <atomic>

#include "engine/tensor/context.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

std::atomic<int64_t> next_sequence = 0;

Tensors Snapshots(const Tensors& tensors) {
  Tensors snapshots;
  for (const Tensor& tensor : tensors) {
    snapshots.emplace_back(tensor.impl()).impl().origin = {};
  }
  return snapshots;
}

int64_t SumOfVersions(const Tensors& tensors) {
  int64_t sum = 0;
  for (const Tensor& tensor : tensors) {
    if (const auto& storage = tensor.impl().storage) sum += storage->version;
  }
  return sum;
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

void TapeEntry::CheckUnchanged() const {
  if (SumOfVersions(inputs) + SumOfVersions(outputs) != versions) {
    throw BadInput("an operand of ", op->name,
                   " was written in place before its gradient was taken");
  }
}

void RecordOnTape(const OpDef& op, const Attributes& attributes, const Tensors& inputs,
                  const Tensors& outputs) {
  if (NoGrad::Active() || !IsFloat(outputs[0].dtype()) ||
      std::none_of(inputs.begin(), inputs.end(),
                   [](const Tensor& x) { return x.requires_grad(); })) {
    return;
  }
  const auto entry = std::make_shared<TapeEntry>();
  entry->op = &op;
  entry->attributes = attributes;
  entry->scope = NameScope::Current();
  entry->block = SectionScope::Current().block;
  for (const Tensor& input : inputs) entry->sources.push_back(input.impl().origin);
  entry->inputs = Snapshots(inputs);
  entry->outputs = Snapshots(outputs);
  entry->versions = SumOfVersions(inputs) + SumOfVersions(outputs);
  const int recorded = op.auxiliary_outputs ? 1 : static_cast<int>(outputs.size());
  for (int i = 0; i < recorded; ++i) outputs[i].impl().origin = {entry, i};
}

}  // namespace lockstep
