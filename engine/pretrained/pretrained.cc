#include "engine/pretrained/pretrained.h"

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/formats/json.h"

namespace lockstep {
namespace {

Settings ConfigIn(const std::string& folder) {
  std::error_code ignored;
  if (std::filesystem::exists(folder + "/" + kConfigName, ignored))
    return Settings(folder + "/" + kConfigName);
  if (!std::filesystem::is_directory(folder, ignored))
    throw BadInput(folder, ": no such folder. Name one that holds ", kConfigName);
  throw BadInput(folder, " has no ", kConfigName,
                 std::filesystem::exists(folder + "/adapter_config.json", ignored)
                     ? ": it is an adapter. Merge it into its model first"
                     : ", so it is no model that transformers has saved");
}

std::vector<double> ChannelValues(const Settings& settings, const std::string& key, double least) {
  const nlohmann::json& given = settings.json().at(key);
  const nlohmann::json list = given.is_array() ? given : nlohmann::json::array({given});
  const auto fits = [&](const nlohmann::json& one) { return one.is_number() && one > least; };
  if (list.empty() || !std::ranges::all_of(list, fits)) throw settings.Unsupported(key);
  return list;
}

}  // namespace

const Family& CheckedFamilyOf(const Settings& config) {
  const Family& family = FamilyOf(config);
  if (config.Has("quantization_config"))
    throw config.Unsupported("quantization_config", ". Use the model that it was made from");
  config.Require("add_cross_attention", "false");
  config.Require("pruned_heads", "{}");
  return family;
}

Pretrained::Pretrained(std::string folder)
    : folder_(std::move(folder)),
      config_(ConfigIn(folder_)),
      family_(CheckedFamilyOf(config_)),
      weights_(folder_) {}

int64_t Pretrained::context() const {
  return family_.takes_tokens() ? config_.Size(std::string(family_.context_key), 0) : 0;
}

std::vector<std::string> Pretrained::labels() const {
  const SafetensorsEntry* head = weights_.Find(absl::StrCat(family_.classifier, ".weight"));
  const std::vector<std::string> classes = config_.Texts("architectures");
  if (head == nullptr || head->shape.size() != 2 || NumElements(head->shape) == 0 ||
      (!classes.empty() && classes.front() != family_.classifier_class)) {
    return {};
  }
  const Settings names = config_.Section("id2label");
  std::vector<std::string> labels;
  labels.reserve(head->shape[0]);
  for (int64_t i = 0; i < head->shape[0]; ++i)
    labels.push_back(names.Text(absl::StrCat(i), absl::StrCat("LABEL_", i)));
  return labels;
}

std::optional<Settings> Pretrained::Preprocessor() const {
  const std::string path = folder_ + "/" + kPreprocessorName;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return std::nullopt;
  return Settings(path);
}

// transformers has two ways: ViT's stretches an image, and ConvNeXt's takes its middle.
ImageFit Pretrained::image_fit() const {
  constexpr int64_t kLargest = 10'000;
  constexpr int64_t kLeastStretched = 384;
  constexpr int kBicubic = 3;  // Pillow's number.
  ImageFit fit = {.size = config_.Size("image_size", 224, kLargest)};
  const std::optional<Settings> given = Preprocessor();
  if (!given) return fit;
  if (given->Has("size") && given->json().at("size").is_object()) {
    const Settings size = given->Section("size");
    fit.size = size.Size("shortest_edge", size.Size("height", fit.size, kLargest), kLargest);
  } else {
    fit.size = given->Size("size", fit.size, kLargest);
  }
  fit.stretches = !given->Has("crop_pct") || fit.size >= kLeastStretched;
  fit.crop_share = given->Positive("crop_pct", 1);
  if (fit.crop_share > 1 || fit.crop_share < 0.25) throw given->Unsupported("crop_pct");
  fit.is_bicubic = given->json().value("resample", nlohmann::json()) == kBicubic;
  return fit;
}

std::optional<Normalize> Pretrained::normalize() const {
  const std::optional<Settings> given = Preprocessor();
  if (!given || !given->Flag("do_normalize", true) || !given->Has("image_mean") ||
      !given->Has("image_std")) {
    return std::nullopt;
  }
  given->Require("do_rescale", "true");
  return Normalize{ChannelValues(*given, "image_mean", -HUGE_VAL),
                   ChannelValues(*given, "image_std", 0)};
}

ModelBuilder Pretrained::Builder(const Adjustments& adjustments,
                                 const std::optional<Lora>& lora) const {
  return [config = config_, family = &family_, adjustments, lora](const TensorType& input) {
    std::unique_ptr<Module> model = family->build(config, adjustments, input);
    if (lora)
      AddAdapters(*model, *family, *lora, adjustments.classes > 0 ? family->classifier : "lm_head");
    return model;
  };
}

bool Pretrained::IsOfClassifier(const std::string& tensor) const {
  return tensor.starts_with(absl::StrCat(family_.classifier, "."));
}

std::optional<std::string> Pretrained::NameInFiles(const std::string& tensor) const {
  const std::string old = absl::StrReplaceAll(
      tensor, {{"LayerNorm.weight", "LayerNorm.gamma"}, {"LayerNorm.bias", "LayerNorm.beta"}});
  for (const std::string& name : {tensor, old}) {
    std::string bare(absl::StripPrefix(name, absl::StrCat(family_.backbone, ".")));
    if (weights_.Find(name) != nullptr) return name;
    if (weights_.Find(bare) != nullptr) return bare;
  }
  // Of two tied weights, a file may keep either.
  const bool is_embedding = tensor.ends_with(".wte.weight") || tensor.ends_with("_tokens.weight");
  if (is_embedding && config_.Flag("tie_word_embeddings", family_.model_type == "gpt2") &&
      weights_.Find("lm_head.weight") != nullptr) {
    return "lm_head.weight";
  }
  return std::nullopt;
}

std::map<std::string, std::string> Pretrained::Match(
    const std::vector<NamedTensorType>& tensors) const {
  std::map<std::string, std::string> names;
  for (const auto& [tensor, type] : tensors) {
    if (IsAdapter(tensor)) continue;
    const std::optional<std::string> name = NameInFiles(tensor);
    if (IsOfClassifier(tensor) && std::ssize(labels()) != type.shape.front()) continue;
    if (!name) {
      if (tensor.ends_with(".num_batches_tracked") || tensor.find(".pooler.") != std::string::npos)
        continue;
      throw BadInput(folder_, ": its weights lack ", tensor, ", which its ", kConfigName,
                     " calls for");
    }
    weights_.ReaderOf(*name).Check({{*name, type}}, [](const std::string&) { return true; });
    names[tensor] = *name;
  }
  return names;
}

}  // namespace lockstep
