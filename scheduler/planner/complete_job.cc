#include "scheduler/planner/complete_job.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <set>

#include "engine/text/text_encoder.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/planner/at_key.h"
#include "scheduler/planner/job_data.h"
#include "scheduler/planner/job_model.h"

namespace lockstep {
namespace {

std::string Today() {
  const std::time_t now = std::time(nullptr);
  std::tm date = {};
  std::array<char, 16> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y-%m-%d", localtime_r(&now, &date))};
}

void CompleteSamples(proto::Data& data, const Pretrained& model) {
  constexpr int64_t kUsualLength = 1024;
  const auto length = static_cast<int32_t>(std::clamp<int64_t>(model.context(), 1, kUsualLength));
  if (data.has_text() && !data.text().has_length()) data.mutable_text()->set_length(length);
  if (data.has_tokens() && !data.tokens().has_length()) data.mutable_tokens()->set_length(length);
  proto::Data::Images* images = ImagesIn(data);
  if (images == nullptr) return;
  if (!images->has_size()) images->set_size(static_cast<int32_t>(model.image_fit().size));
  if (const std::optional<Normalize> own = model.normalize(); own && !images->has_normalize()) {
    images->mutable_normalize()->mutable_mean()->Assign(own->mean.begin(), own->mean.end());
    images->mutable_normalize()->mutable_std()->Assign(own->std.begin(), own->std.end());
  }
}

void CompleteText(LoadedJob& loaded, const JobModel& model, const std::string& earlier_date) {
  proto::Data& data = *loaded.job.mutable_data();
  const std::string tokenizer = model.Data().tokenizer;
  if (tokenizer.empty() || (!data.has_text() && !data.has_jsonl())) return;
  if (std::error_code ignored; !std::filesystem::exists(tokenizer, ignored)) {
    throw BadInput(
        tokenizer,
        ": no such file. Set data.tokenizer to a tokenizer.json, which "
        "transformers writes with AutoTokenizer.from_pretrained(SOURCE).save_pretrained(FOLDER)");
  }
  if (data.has_jsonl() && !data.jsonl().has_date() && TextEncoder::NeedsDate(tokenizer))
    data.mutable_jsonl()->set_date(earlier_date.empty() ? Today() : earlier_date);
}

// A head that knows all of the data's classes keeps its own numbers for them.
void CompleteClasses(LoadedJob& loaded, const JobModel& model) {
  proto::Job& job = loaded.job;
  const std::optional<Pretrained>& pretrained = model.pretrained();
  const std::vector<std::string> own =
      pretrained ? pretrained->labels() : std::vector<std::string>();
  const auto set_classes = [&](size_t count) {
    if (pretrained && !job.model().pretrained().has_classes() && count > 0)
      job.mutable_model()->mutable_pretrained()->set_classes(static_cast<int32_t>(count));
  };
  set_classes(own.size());
  proto::Data& data = *job.mutable_data();
  auto* labels = data.has_jsonl() ? data.mutable_jsonl()->mutable_labels() : nullptr;
  if (proto::Data::Images* images = ImagesIn(data)) labels = images->mutable_labels();
  const bool has_names = data.has_images() || (data.has_jsonl() && NeedsOf(job, model).text_labels);
  if (has_names && labels->empty()) {
    std::vector<std::string> found = AtKey(
        loaded, "data.train", [&] { return OpenDataset(job, Split::kTrain).value().labels(); });
    const std::set<std::string> known(own.begin(), own.end());
    if (!found.empty() && std::ssize(known) == job.model().pretrained().classes() &&
        std::ranges::includes(known, found)) {
      found = own;
    }
    labels->Assign(found.begin(), found.end());
  }
  if (labels != nullptr) set_classes(labels->size());
  if (pretrained && pretrained->family().language_class.empty() &&
      !job.model().pretrained().has_classes()) {
    throw loaded.origins.ErrorAt("model",
                                 "this model has no classifier yet, and the data does not "
                                 "name its classes. Set \"model.classes\" to their number");
  }
}

}  // namespace

void CompleteFromInputs(LoadedJob& loaded, const std::optional<proto::Job>& earlier) {
  proto::Job& job = loaded.job;
  const proto::Job& before = earlier ? *earlier : proto::Job::default_instance();
  const auto pin = [&](const std::string& commit) {
    if (!commit.empty()) job.mutable_model()->mutable_pretrained()->set_revision(commit);
  };
  if (!job.model().pretrained().has_revision() &&
      job.model().pretrained().from() == before.model().pretrained().from()) {
    pin(before.model().pretrained().revision());
  }
  const JobModel model = AtKey(loaded, KeyOfModelFiles(job), [&] { return JobModel(job); });
  pin(model.commit());
  if (const std::optional<Pretrained>& pretrained = model.pretrained())
    AtKey(loaded, "model.from", [&] { CompleteSamples(*job.mutable_data(), *pretrained); });
  AtKey(loaded, "data.tokenizer",
        [&] { CompleteText(loaded, model, before.data().jsonl().date()); });
  CompleteClasses(loaded, model);
}

}  // namespace lockstep
