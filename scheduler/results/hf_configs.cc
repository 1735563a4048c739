#include "scheduler/results/hf_configs.h"

#include <set>

#include "engine/formats/json.h"

namespace lockstep {
namespace {

using nlohmann::json;

json BuiltInConfig(const proto::Model& model) {
  if (model.has_gpt2()) {
    const proto::Model::Gpt2& gpt = model.gpt2();
    return {{"model_type", "gpt2"},        {"architectures", {"GPT2LMHeadModel"}},
            {"vocab_size", gpt.vocab()},   {"n_positions", gpt.context()},
            {"n_layer", gpt.layers()},     {"n_head", gpt.heads()},
            {"n_embd", gpt.width()},       {"resid_pdrop", gpt.dropout()},
            {"embd_pdrop", gpt.dropout()}, {"attn_pdrop", gpt.dropout()}};
  }
  const proto::Model::Llama& llama = model.llama();
  return {{"model_type", "llama"},
          {"architectures", {"LlamaForCausalLM"}},
          {"vocab_size", llama.vocab()},
          {"max_position_embeddings", llama.context()},
          {"num_hidden_layers", llama.layers()},
          {"num_attention_heads", llama.heads()},
          {"num_key_value_heads", llama.kv_heads()},
          {"hidden_size", llama.width()},
          {"intermediate_size", llama.hidden()},
          {"rope_theta", llama.rope_theta()},
          {"rms_norm_eps", llama.norm_eps()},
          {"tie_word_embeddings", llama.tie_embeddings()},
          {"attention_dropout", llama.dropout()}};
}

void NameClasses(const TrainedRun& run, const Pretrained& pretrained, json& config) {
  const size_t classes = run.job().model().pretrained().classes();
  std::vector<std::string> names = run.model().Data().labels;
  if (names.empty() && pretrained.labels().size() == classes) names = pretrained.labels();
  while (names.size() < classes) names.push_back(absl::StrCat("LABEL_", names.size()));
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels", "problem_type"})
    config.erase(key);
  for (size_t i = 0; i < classes; ++i) {
    config["id2label"][absl::StrCat(i)] = names[i];
    config["label2id"][names[i]] = i;
  }
  // A decoder finds the last token of a padded row by it.
  const json ender = config.value("eos_token_id", json());
  if (config.value("pad_token_id", json()).is_null() && !ender.empty())
    config["pad_token_id"] = *ender.begin();
}

}  // namespace

json ModelConfigJson(const TrainedRun& run) {
  const std::optional<Pretrained>& pretrained = run.model().pretrained();
  json config = pretrained ? pretrained->config().json() : BuiltInConfig(run.job().model());
  config["dtype"] = config["torch_dtype"] = "float32";
  config.erase("_name_or_path");
  if (!pretrained) {
    config["bos_token_id"] = config["eos_token_id"] = nullptr;
    return config;
  }
  const bool classifies = run.job().model().pretrained().has_classes();
  const Family& family = pretrained->family();
  config["architectures"] =
      json::array({classifies ? family.classifier_class : family.language_class});
  if (classifies) NameClasses(run, *pretrained, config);
  return config;
}

json AdapterConfigJson(const TrainedRun& run, const std::vector<std::string>& adapted) {
  const proto::Model::Pretrained& keys = run.job().model().pretrained();
  const Family& family = run.model().pretrained().value().family();
  std::set<std::string> targets(keys.lora().targets().begin(), keys.lora().targets().end());
  for (const std::string& path : adapted) {
    if (keys.lora().targets().empty()) targets.insert(path.substr(path.rfind('.') + 1));
  }
  json config = {{"peft_type", "LORA"},
                 {"task_type", keys.has_classes() ? "SEQ_CLS" : "CAUSAL_LM"},
                 {"base_model_name_or_path", keys.from()},
                 {"revision", keys.has_revision() ? json(keys.revision()) : json()},
                 {"r", keys.lora().rank()},
                 {"lora_alpha", keys.lora().alpha()},
                 {"lora_dropout", 0.0},
                 {"bias", "none"},
                 {"fan_in_fan_out", family.model_type == "gpt2"},
                 {"target_modules", targets},
                 {"inference_mode", true}};
  if (!family.takes_tokens()) config["task_type"] = nullptr;
  if (keys.has_classes()) config["modules_to_save"] = json::array({family.classifier});
  return config;
}

json PreprocessorJson(const TrainedRun& run) {
  const std::optional<Pretrained>& pretrained = run.model().pretrained();
  if (!pretrained) return nullptr;
  json config = ReadJsonObjectIfAny(pretrained->folder() + "/" + kPreprocessorName);
  if (config.empty()) return nullptr;
  const DataConfig data = run.model().Data();
  if (data.format < DataFormat::kImages) return config;
  for (json& side : config["size"]) side = data.fit.size;
  config["do_normalize"] = data.normalize.has_value();
  if (!data.normalize) return config;
  for (auto [key, values] :
       {std::pair{"image_mean", data.normalize->mean}, {"image_std", data.normalize->std}}) {
    values.resize(3, values.front());
    config[key] = values;
  }
  return config;
}

}  // namespace lockstep
