#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/data/dataset.h"

// What formats with one label for each sample share. `where` starts an error.
namespace lockstep {

// Throws kBadInput unless a job file could hold it.
void CheckClassName(const std::string& name, const std::string& where);

// Numbers the classes: as the job lists them, or else those of the data in sorted order.
class ClassNames {
 public:
  ClassNames(const std::vector<std::string>& listed, const std::set<std::string>& found);

  const std::vector<std::string>& names() const { return names_; }
  // Throws kBadInput if it is none of them.
  int32_t NumberOf(const std::string& name, const std::string& where) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, int32_t> numbers_;
};

Field LabelField(const SampleNeeds& needs);
// Why cross-entropy cannot take it; empty if it can.
std::string LabelFault(float label, const ValueLimits& limits);
void StoreLabel(float label, const Field& field, int64_t sample, std::vector<std::byte>& to);

// Such as "skipped 3 bad lines. The first: ...".
std::string SkippedNote(int64_t count, const std::string& thing, const std::string& first);

}  // namespace lockstep
