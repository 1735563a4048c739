#include "engine/data/dataset.h"

#include <string>

#include "engine/data/source.h"
#include "kernels/base/error.h"
#include "kernels/base/file/glob.h"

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

std::vector<Field> AllFields(const SampleSpec& spec) {
  std::vector<Field> fields = spec.inputs;
  fields.insert(fields.end(), spec.targets.begin(), spec.targets.end());
  return fields;
}

std::unique_ptr<Source> OpenSource(const SourceRequest& request) {
  if (request.config.format == DataFormat::kJsonl) return OpenJsonl(request);
  return request.config.format >= DataFormat::kImages ? OpenImages(request) : OpenColumns(request);
}

}  // namespace

std::vector<std::string> SourceRequest::MatchingFiles() const {
  std::vector<std::string> paths;
  for (const std::string& glob : files().globs) {
    std::vector<std::string> matches = ExpandGlob(glob);
    if (matches.empty()) {
      throw BadInput(glob, ": no such file. For the files of a folder, write folder/*");
    }
    paths.insert(paths.end(), matches.begin(), matches.end());
  }
  if (paths.empty()) throw BadInput(key(), " names no file");
  return paths;
}

Dataset::Dataset(const DataConfig& config, Split split, SampleNeeds needs)
    : source_(OpenSource({config, split, needs})) {}

Dataset::Dataset(Dataset&&) noexcept = default;
Dataset& Dataset::operator=(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

int64_t Dataset::size() const { return source_->size; }
const SampleSpec& Dataset::spec() const { return source_->spec; }
const std::vector<std::string>& Dataset::labels() const { return source_->labels; }
const std::vector<std::string>& Dataset::notes() const { return source_->notes; }
int64_t Dataset::held_bytes() const { return source_->held_bytes; }

void Dataset::CheckSameSpec(const Dataset& train) const {
  if (spec() == train.spec()) return;
  const std::vector<Field> own = AllFields(spec());
  const std::vector<Field> other = AllFields(train.spec());
  for (size_t i = 0; i < own.size() && own.size() == other.size(); ++i) {
    if (own[i].name != other[i].name || own[i].type.shape == other[i].type.shape) continue;
    throw BadInput(source_->PathOf(i), ": its samples have the shape ", ToString(own[i].type.shape),
                   ", but those of ", train.source_->PathOf(i), " have ",
                   ToString(other[i].type.shape), ". Evaluation needs the same shape");
  }
  throw BadInput("data.eval has the ", FieldNames(spec()), ", but data.train has the ",
                 FieldNames(train.spec()), ". They must be the same");
}

void Dataset::CheckValues(const ValueLimits& limits) const { source_->CheckValues(limits); }

void Dataset::Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
                   Batch& batch) const {
  batch.fields.resize(spec().inputs.size() + spec().targets.size());
  source_->Read(samples, limits, key, batch);
}

}  // namespace lockstep
