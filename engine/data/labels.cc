#include "engine/data/labels.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "engine/formats/stored_array.h"
#include "engine/text/unicode.h"
#include "engine/training/recipe.h"
#include "kernels/base/error.h"

namespace lockstep {

void CheckClassName(const std::string& name, const std::string& where) {
  constexpr size_t kLongest = 256;
  if (name.empty() || name.size() > kLongest || std::ranges::any_of(name, absl::ascii_iscntrl) ||
      unicode::FindInvalid(name) != std::string::npos) {
    throw BadInput(where, ": the class ", QuoteFileText(name), " needs a name of 1 to ", kLongest,
                   " bytes of UTF-8, with no control character");
  }
}

ClassNames::ClassNames(const std::vector<std::string>& listed, const std::set<std::string>& found)
    : names_(listed.empty() ? std::vector(found.begin(), found.end()) : listed) {
  for (int32_t number = 0; const std::string& name : names_) numbers_.emplace(name, number++);
}

int32_t ClassNames::NumberOf(const std::string& name, const std::string& where) const {
  const auto found = numbers_.find(name);
  if (found != numbers_.end()) return found->second;
  throw BadInput(where, ": the class ", QuoteFileText(name), " is not among the ", names_.size(),
                 " of data.labels, which are those of data.train unless the job lists them");
}

Field LabelField(const SampleNeeds& needs) {
  return {"targets", {needs.class_targets ? DType::kI32 : DType::kF32, {}}};
}

std::string LabelFault(float label, const ValueLimits& limits) {
  constexpr int64_t kLargestExact = 1 << 24;
  const int64_t classes = limits.classes.value_or(kLargestExact);
  if (label == kIgnoredTarget ||
      (label >= 0 && label < static_cast<float>(classes) && label == std::floor(label))) {
    return "";
  }
  return absl::StrCat("its label is ", label, ", but must be a whole number from 0 to ",
                      classes - 1, ", as the model has ", classes, " classes (model.classes)");
}

void StoreLabel(float label, const Field& field, int64_t sample, std::vector<std::byte>& to) {
  StoreElement(field.type.dtype, to.data(), sample, label);
}

std::string SkippedNote(int64_t count, const std::string& thing, const std::string& first) {
  return absl::StrCat("skipped ", count, " bad ", thing,
                      count == 1 ? ": " : "s. The first: ", first);
}

}  // namespace lockstep
