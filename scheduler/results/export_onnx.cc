#include "engine/onnx_export/export_onnx.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "engine/models/models.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/job_data.h"
#include "scheduler/results/trained_run.h"

namespace lockstep {
namespace {

// Only arrays can give a built-in model of tokens more than it always takes, so other data need
// not be at hand. What packs several samples into a row is left out.
std::vector<Field> InputsOf(const TrainedRun& run) {
  const proto::Job& job = run.job();
  if (!run.model().takes_tokens() || job.data().has_npy())
    return OpenDataset(job, Split::kTrain).value().spec().inputs;
  const TensorType row = {DType::kI32, {DataConfigOf(job).length}};
  std::vector<Field> inputs = {{"inputs", row}};
  if (NeedsOf(job, run.model()).text_labels) inputs.push_back({input_name::kMask, row});
  return inputs;
}

}  // namespace

std::string ExportForOnnx(const RunChoice& choice, const std::string& file) {
  const TrainedRun run(choice);
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  if (std::error_code ignored; !folder.empty() && !std::filesystem::is_directory(folder, ignored))
    throw BadInput("cannot write ", file, ": there is no folder ", folder.string());

  OnnxExport request = {.inputs = InputsOf(run), .any_length = run.model().takes_tokens()};
  const auto main = std::ranges::find_if_not(request.inputs, input_name::Accompanies, &Field::name);
  const Field& first = main == request.inputs.end() ? request.inputs.front() : *main;
  const proto::Data& data = run.job().data();
  if (run.model().takes_tokens() || data.has_text() || data.has_tokens() || data.has_jsonl())
    request.names_in_file[first.name] = "input_ids";

  const std::unique_ptr<Module> model = BuildModel(run.model().Config(), first.type);
  const std::vector<std::string> files =
      ExportOnnx(*model, request, run.WeightsFor(TensorsOf(*model)), file);
  return absl::StrCat("Wrote step ", run.step(), " to ", absl::StrJoin(files, " and "),
                      ", as ONNX");
}

}  // namespace lockstep
