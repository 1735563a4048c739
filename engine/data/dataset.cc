#include "engine/data/dataset.h"

#include <string>

#include "engine/data/column.h"
#include "engine/data/open_columns.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

std::string FieldNames(const SampleSpec& spec) {
  std::string names;
  for (const std::vector<Field>* fields : {&spec.inputs, &spec.targets}) {
    absl::StrAppend(&names, names.empty() ? "inputs {" : " and targets {");
    for (const Field& field : *fields) {
      absl::StrAppend(&names, &field == &fields->front() ? "" : ", ", field.name);
    }
    names += "}";
  }
  return names;
}

}  // namespace

Dataset::Dataset(const DataConfig& config, Split split, SampleNeeds needs)
    : columns_(OpenColumns(config, split, needs)) {
  const Column& first = columns_.front();
  size_ = first.size();
  for (const Column& column : columns_) {
    if (column.size() != size_) {
      throw BadInput(column.first_path(), ": it has ", column.size(), " samples, but ",
                     first.first_path(), " has ", size_, ". The counts must agree");
    }
    (column.role() == ColumnRole::kInput ? spec_.inputs : spec_.targets).push_back(column.field());
  }
}

Dataset::Dataset(Dataset&&) noexcept = default;
Dataset& Dataset::operator=(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

void Dataset::CheckSameSpec(const Dataset& train) const {
  if (spec_ == train.spec_) return;
  if (columns_.size() == train.columns_.size()) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      const Field& own = columns_[i].field();
      const Field& other = train.columns_[i].field();
      if (own.name != other.name || own.type.shape == other.type.shape) continue;
      throw BadInput(columns_[i].first_path(), ": its samples have the shape ",
                     ToString(own.type.shape), ", but those of ", train.columns_[i].first_path(),
                     " have ", ToString(other.type.shape), ". Evaluation needs the same shape");
    }
  }
  throw BadInput("data.eval has the ", FieldNames(spec_), ", but data.train has the ",
                 FieldNames(train.spec_), ". They must be the same");
}

int64_t Dataset::held_bytes() const {
  int64_t bytes = 0;
  for (const Column& column : columns_) bytes += column.held_bytes();
  return bytes;
}

void Dataset::CheckValues(const ValueLimits& limits) const {
  for (const Column& column : columns_) column.CheckValues(limits, kScannedValues);
}

void Dataset::Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
                   Batch& batch) const {
  batch.fields.resize(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    columns_[i].Read(samples, limits, key, batch.range, batch.fields[i]);
  }
}

}  // namespace lockstep
