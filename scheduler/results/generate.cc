#include <algorithm>

#include "engine/formats/json.h"
#include "engine/formats/line_reader.h"
#include "engine/nn/module.h"
#include "engine/tensor/context.h"
#include "engine/text/text_encoder.h"
#include "engine/text/unicode.h"
#include "kernels/base/file/glob.h"
#include "scheduler/results/trained_run.h"

namespace lockstep {
namespace {

bool WasTrainedOnChat(const proto::Job& job) {
  constexpr size_t kLongestLine = size_t{16} << 20;
  if (!job.data().has_jsonl()) return false;
  const std::vector<std::string> files = ExpandGlob(job.data().jsonl().train(0));
  if (files.empty()) {
    throw BadInput(
        "the run's data is gone, so it does not show whether the model chats. Add --chat "
        "or --raw");
  }
  LineReader reader(files.front());
  for (std::string line; reader.Read(line, kLongestLine); line.clear()) {
    const auto first = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto is_list = [&](const char* key) {
      return first.contains(key) && first.at(key).is_array();
    };
    if (first.is_object()) return is_list("messages") || is_list("prompt");
  }
  return false;
}

// Removes and returns all but a last character that may yet be completed. Stray bytes become
// U+FFFD.
std::string TakeWholeCharacters(std::string& bytes) {
  constexpr size_t kLongestCharacter = 4;
  std::string text;
  for (;;) {
    const size_t end = std::min(unicode::FindInvalid(bytes), bytes.size());
    text.append(bytes, 0, end);
    bytes.erase(0, end);
    if (bytes.size() < kLongestCharacter) return text;
    bytes.replace(0, 1, "\uFFFD");
  }
}

}  // namespace

void GenerateFromRun(const RunChoice& choice, const Prompt& prompt,
                     const std::function<void(int32_t, const std::string&)>& tell) {
  const TrainedRun run(choice);
  const proto::Job& job = run.job();
  const std::optional<Pretrained>& pretrained = run.model().pretrained();
  if (!run.model().takes_tokens() || job.model().pretrained().has_classes())
    throw BadInput(choice.run, "'s model is no language model. Try it with trainctl eval");
  if (!pretrained && !job.data().has_text() && !job.data().has_jsonl()) {
    throw BadInput(choice.run,
                   " was trained on tokens, so it has no tokenizer. Add "
                   "'data={format: text, train: none, tokenizer: FILE}' to this command");
  }
  const DataConfig data = run.model().Data();
  const TextEncoder encoder(data.tokenizer, data.date);
  Tokens tokens =
      encoder.Prompt(prompt.text, prompt.is_chat ? *prompt.is_chat : WasTrainedOnChat(job));
  if (tokens.empty() && !encoder.enders().empty()) tokens = {encoder.enders().front()};
  const int64_t context =
      pretrained ? pretrained->context()
                 : std::max(job.model().gpt2().context(), job.model().llama().context());
  if (tokens.empty() || std::ssize(tokens) > context) {
    throw BadInput("the prompt has ", tokens.size(),
                   " tokens, but needs from 1 to the model's context of ", context);
  }

  const std::unique_ptr<Device> device = run.OpenItsDevice();
  const DeviceScope on_device(*device);
  const std::unique_ptr<Module> model = run.BuildModule();
  LoadVariables(*model, run.WeightsFor(TensorsOf(*model)));
  int64_t left = std::min(prompt.most_tokens, context + 1 - std::ssize(tokens));
  std::string pending;
  Generate(*model, tokens, prompt.sampling, [&](int32_t token) {
    if (std::ranges::count(encoder.enders(), token) > 0) return false;
    tell(token, TakeWholeCharacters(pending += encoder.tokenizer().BytesOf(token)));
    return --left > 0;
  });
}

}  // namespace lockstep
