#pragma once

#include <string>
#include <vector>

#include "kernels/base/file/test_folder.h"
#include "scheduler/job/job_file.h"

namespace lockstep {

inline constexpr const char* kImageJob = R"(model:
  layers: [flatten, {linear: {features: 10}}]
data:
  train: {inputs: images.gz, targets: labels.gz}
train:
  batch: 128
  steps: 1000
)";

inline constexpr const char* kTextJob = R"(model:
  {type: gpt2, vocab: 256, context: 64, layers: 2, heads: 4, width: 32}
data: {format: text, train: "books/*.txt"}
train: {batch: 8, epochs: 2}
)";

inline LoadedJob LoadText(const std::string& text, const std::vector<std::string>& overrides = {}) {
  return LoadJob(WriteTestFile("job.yaml", text), overrides);
}

// Why the job is refused, without the test's folder.
inline std::string Refusal(const std::string& text,
                           const std::vector<std::string>& overrides = {}) {
  const std::string message = ErrorOf([&] { LoadText(text, overrides); });
  return message.starts_with(TestPath("")) ? message.substr(TestPath("").size()) : message;
}

}  // namespace lockstep
