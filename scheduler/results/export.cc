#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "engine/formats/json.h"
#include "engine/nn/module.h"
#include "engine/text/text_encoder.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/os/process.h"
#include "kernels/base/rounding.h"
#include "scheduler/results/hf_configs.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

class Exporter {
 public:
  Exporter(const TrainedRun& run, fs::path folder)
      : run_(run),
        folder_(std::move(folder)),
        tensors_(TensorsOf(*run.BuildModule())),
        weights_(run.WeightsFor(tensors_)) {
    for (const auto& [name, type] : tensors_) types_[name] = type;
  }

  void WriteModel() const {
    std::vector<NamedTensorType> plain = tensors_;
    std::erase_if(plain, [](const NamedTensorType& tensor) { return IsAdapter(tensor.name); });
    WriteSafetensors(folder_ / kWeightsName, plain, std::bind_front(&Exporter::ReadMerged, this));
    WriteJson(kConfigName, ModelConfigJson(run_));
  }

  void WriteAdapter() const {
    constexpr std::string_view kPeftPrefix = "base_model.model.";
    std::vector<NamedTensorType> saved;
    std::vector<std::string> adapted;
    std::map<std::string, std::string> own_names;
    for (const auto& [name, type] : tensors_) {
      const std::string theirs = run_.model().pretrained().value().family().NameOnceLoaded(name);
      if (name.ends_with(kLoraUp)) adapted.emplace_back(absl::StripSuffix(theirs, kLoraUp));
      if (!run_.HasSaved(name)) continue;
      if (run_.model().IsBase(name)) {
        throw BadInput("the base model lacks ", name,
                       ", which an adapter cannot carry. Add --merge");
      }
      saved.push_back({absl::StrCat(kPeftPrefix, theirs), type});
      own_names[saved.back().name] = name;
    }
    WriteSafetensors(folder_ / "adapter_model.safetensors", saved,
                     [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
                       weights_(own_names.at(name), offset, to);
                     });
    WriteJson("adapter_config.json", AdapterConfigJson(run_, adapted));
  }

  // The tokenizer, or how images are prepared.
  void WritePreparation() const {
    if (const nlohmann::json images = PreprocessorJson(run_); !images.is_null())
      WriteJson(kPreprocessorName, images);
    const fs::path tokenizer = run_.model().Data().tokenizer;
    if (!fs::exists(tokenizer)) return;
    // The class of the model's type would put its own stages in place of the file's.
    if (!run_.model().pretrained())
      WriteJson("tokenizer_config.json", {{"tokenizer_class", "PreTrainedTokenizerFast"}});
    ReplaceFile(folder_ / kTokenizerName, MapFile(tokenizer).text());
    for (const char* name : kTokenizerCompanions) {
      if (const fs::path file = tokenizer.parent_path() / name; fs::exists(file))
        ReplaceFile(folder_ / name, MapFile(file).text());
    }
  }

 private:
  void WriteJson(const char* name, const nlohmann::json& json) const {
    ReplaceFile(folder_ / name, json.dump(2) + "\n");
  }

  std::vector<float> ReadFloats(const std::string& name, int64_t first, int64_t count) const {
    std::vector<float> values(count);
    weights_(name, first * SizeOf(DType::kF32), std::as_writable_bytes(std::span(values)));
    return values;
  }

  void ReadMerged(const std::string& name, int64_t offset, std::span<std::byte> to) const {
    const std::string_view layer = absl::StripSuffix(name, ".weight");
    const std::string down = absl::StrCat(layer, kLoraDown);
    const std::string up = absl::StrCat(layer, kLoraUp);
    if (!types_.contains(down)) return weights_(name, offset, to);
    const int64_t columns = types_.at(name).shape[1];
    const int64_t row_bytes = columns * SizeOf(DType::kF32);
    const int64_t first = offset / row_bytes;
    const int64_t end = DivideUp(offset + std::ssize(to), row_bytes);
    std::vector<float> rows = ReadFloats(name, first * columns, (end - first) * columns);
    MergeAdapter(run_.model().lora().value(),
                 ReadFloats(down, 0, NumElements(types_.at(down).shape)),
                 ReadFloats(up, 0, NumElements(types_.at(up).shape)),
                 /*transposed=*/run_.model().pretrained().value().family().model_type == "gpt2",
                 first, rows);
    std::ranges::copy(std::as_bytes(std::span(rows)).subspan(offset % row_bytes, to.size()),
                      to.begin());
  }

  const TrainedRun& run_;
  fs::path folder_;
  std::vector<NamedTensorType> tensors_;
  TensorSource weights_;
  std::map<std::string, TensorType> types_;
};

}  // namespace

std::string ExportForTransformers(const RunChoice& choice, const std::string& folder,
                                  bool merges) try {
  const TrainedRun run(choice);
  if (!run.model().pretrained() && !run.model().takes_tokens()) {
    throw BadInput(
        "transformers has no class for this model. The run's model.safetensors loads into "
        "the PyTorch module of the same layers as it is. --to onnx takes any model");
  }
  const bool has_adapter = run.model().lora().has_value();
  if (merges && !has_adapter)
    throw BadInput("--merge is for a run with LoRA, and ", choice.run, " has none");
  fs::path target = fs::weakly_canonical(fs::absolute(folder));
  if (!target.has_filename()) target = target.parent_path();
  if (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target)))
    throw BadInput(folder, " exists, and is left as it is. Choose another --out");
  const fs::path partial = absl::StrCat(target.string(), ".partial-", ProcessId());
  fs::create_directories(partial);
  const absl::Cleanup clear_up = [&] {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
  };
  const Exporter exporter(run, partial);
  has_adapter && !merges ? exporter.WriteAdapter() : exporter.WriteModel();
  exporter.WritePreparation();
  fs::rename(partial, target);
  return absl::StrCat("Wrote step ", run.step(), " to ", folder, ", as ",
                      has_adapter && !merges ? "an adapter for PEFT" : "a model for transformers");
} catch (const fs::filesystem_error& error) {
  throw BadInput("cannot write ", folder, ": ", error.code().message());
}

}  // namespace lockstep
