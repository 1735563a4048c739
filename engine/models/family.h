#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/formats/settings.h"
#include "engine/nn/module.h"

namespace lockstep {

// What a job changes about a published model.
struct Adjustments {
  int64_t classes = 0;  // 0 for a language model.
  std::optional<double> dropout;

  double Dropout(const Settings& config, const std::string& key, double fallback) const {
    return dropout ? *dropout : config.Rate(key, fallback);
  }
};

// Published models with one `model_type` in their config.json. Names are those of transformers.
struct Family {
  std::string_view model_type;
  std::string_view backbone;        // The module that a file with no head has at its top.
  std::string_view language_class;  // Empty if it only classifies.
  std::string_view classifier_class;
  std::string_view classifier;   // Its head's module.
  std::string_view context_key;  // Empty if it takes images.
  // Throws kBadInput for a setting that it cannot compute, or samples that it cannot take.
  std::unique_ptr<Module> (*build)(const Settings& config, const Adjustments& adjustments,
                                   const TensorType& input);
  // What transformers replaces in a file's names as it loads them. PEFT knows only the results.
  std::span<const std::pair<std::string_view, std::string_view>> renamings;

  bool takes_tokens() const { return !context_key.empty(); }
  std::string NameOnceLoaded(std::string_view name) const;
};

extern const Family kBertFamily;
extern const Family kGpt2Family;
extern const Family kLlamaFamily;
extern const Family kQwen2Family;
extern const Family kQwen3Family;
extern const Family kResNetFamily;
extern const Family kVitFamily;

// Throws kBadInput, listing the families.
const Family& FamilyOf(const Settings& config);

// For families' own use.
inline constexpr int64_t kMostLayers = 1000;
inline constexpr int64_t kWidest = 1'000'000;
using Activation = Tensor (*)(const Tensor&);
Activation ActivationNamed(const std::string& name);
void CheckHeads(int64_t width, int64_t heads);
Initializer PublishedWeights();  // As transformers starts a new layer.

}  // namespace lockstep
