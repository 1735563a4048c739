// The files in a published model's folder.
#include "engine/formats/test_files.h"
#include "engine/pretrained/pretrained.h"
#include "engine/text/jinja/template.h"
#include "engine/text/text_encoder.h"
#include "engine/text/unicode.h"
#include "tests/fuzz/samples.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

constexpr std::string_view kSampleHeader = R"({"__metadata__": {"format": "pt"},
"classifier.weight": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
"b": {"dtype": "I64", "shape": [], "data_offsets": [8, 16]}})";

std::string SafetensorsWith(std::string_view header) {
  return absl::StrCat(BytesOf<uint64_t>({header.size()}), header, "0123456789abcdef");
}

// The input is a whole file, a header, or an index of shards.
bool ReadsWeights(std::string_view input) {
  const auto reads = [](std::string_view file) {
    return Accepted([&] {
      const SafetensorsReader reader(ScratchFile("weights", file));
      for (const auto& [name, entry] : reader.entries()) {
        std::vector<float> values(NumElements(entry.shape));
        reader.Read(name, DType::kF32, 0, std::as_writable_bytes(std::span(values)));
      }
    });
  };
  static const std::string shard =
      ScratchFile("index/a.safetensors", SafetensorsWith(kSampleHeader));
  ScratchFile(absl::StrCat("index/", kWeightsIndexName), input);
  return Accepted([] { WeightFiles(ScratchFolder() + "/index"); }) || reads(input) ||
         reads(SafetensorsWith(input));
}

bool ReadsConfig(std::string_view input) {
  static const std::string weights =
      ScratchFile(absl::StrCat("model/", kWeightsName), SafetensorsWith(kSampleHeader));
  for (const char* name : {kConfigName, kPreprocessorName})
    ScratchFile(absl::StrCat("model/", name), input);
  return Accepted([&] {
    const Pretrained model(ScratchFolder() + "/model");
    model.labels();
    model.context();
    model.image_fit();
    model.normalize();
    const TensorType sample = model.family().takes_tokens() ? TensorType{DType::kI32, {4}}
                                                            : TensorType{DType::kF32, {3, 8, 8}};
    Accepted([&] { model.Builder({}, Lora{.rank = 2, .alpha = 2})(sample); });
    model.Builder({.classes = 2}, std::nullopt)(sample);
  });
}

// The input is tokenizer.json, or the settings beside it.
bool ReadsTokenizer(std::string_view input) {
  const auto encodes = [](const std::string& path) {
    return Accepted([&] {
      const TextEncoder encoder(path);
      for (const int32_t id :
           encoder.Prompt(" ab Ab\u00E9, 12 <e> b\n\n\u4E2D\U0001F600 ab", false))
        encoder.tokenizer().BytesOf(id);
    });
  };
  if (encodes(ScratchFile("alone/tokenizer.json", input))) return true;
  static const std::string good = ScratchFile("beside/tokenizer.json", SampleTokenizers().front());
  for (const char* name : {"beside/tokenizer_config.json", "beside/generation_config.json"})
    ScratchFile(name, input);
  return encodes(good);
}

bool RendersTemplate(std::string_view input) {
  static const jinja::Value messages = jinja::Json::parse(
      R"([{"role": "user", "content": " a é "}, {"role": "assistant", "content": "b", "n": 2}])");
  // As TextEncoder does.
  if (unicode::FindInvalid(input) != std::string::npos) return false;
  return Accepted([&] {
    jinja::Template(input).Render({{"messages", messages}, {"add_generation_prompt", true}},
                                  "2024-02-29");
  });
}

}  // namespace

std::vector<Target> ModelTargets() {
  std::vector<std::string> tokenizers = SampleTokenizers();
  tokenizers.emplace_back(R"({"eos_token": {"content": "<e>"}, "eos_token_id": [1, 2],
"chat_template": [{"name": "default", "template": "{{ messages }}"}]})");
  return {{"weights",
           {SafetensorsWith(kSampleHeader), std::string(kSampleHeader),
            R"({"metadata": {}, "weight_map": {"b": "a.safetensors"}})"},
           ReadsWeights},
          {"config", SampleConfigs(), ReadsConfig},
          {"tokenizer", tokenizers, ReadsTokenizer},
          {"template", SampleTemplates(), RendersTemplate}};
}

}  // namespace lockstep::fuzz
