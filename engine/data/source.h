#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/data/dataset.h"

// What stands behind a Dataset. Internal to this folder.
namespace lockstep {

struct SourceRequest {
  const DataConfig& config;
  Split split;
  SampleNeeds needs;

  const DataFiles& files() const {
    return split == Split::kTrain ? config.train : config.eval.value();
  }
  const char* key() const { return split == Split::kTrain ? "data.train" : "data.eval"; }
  // Those that its globs match. Throws kBadInput if one matches none.
  std::vector<std::string> MatchingFiles() const;
};

// Its members are as Dataset's. The constructor of each kind sets the public ones.
class Source {
 public:
  virtual ~Source() = default;

  // The file that a field of Batch::fields is first read from.
  virtual const std::string& PathOf(size_t field) const = 0;
  virtual void CheckValues(const ValueLimits& limits) const = 0;
  // `batch.fields` has an entry for each field.
  virtual void Read(std::span<const int64_t> samples, const ValueLimits& limits, StepKey key,
                    Batch& batch) const = 0;

  int64_t size = 0;
  SampleSpec spec;
  int64_t held_bytes = 0;
  std::vector<std::string> labels;
  std::vector<std::string> notes;
};

std::unique_ptr<Source> OpenColumns(const SourceRequest& request);  // idx, npy, text and tokens.
std::unique_ptr<Source> OpenJsonl(const SourceRequest& request);
std::unique_ptr<Source> OpenImages(const SourceRequest& request);  // Also webdataset and cifar.

}  // namespace lockstep
