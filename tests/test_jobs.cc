#include "tests/test_jobs.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "engine/formats/safetensors.h"
#include "engine/formats/test_files.h"
#include "kernels/base/file/test_folder.h"
#include "tests/command_runner.h"
#include "tests/run_files.h"

namespace lockstep {

Samples Samples::Random(int count, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Samples samples;
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < kFeatures; ++j) samples.inputs.push_back(normal(random));
    const auto first = samples.inputs.end() - kFeatures;
    samples.labels.push_back(std::max_element(first, first + kClasses) - first);
  }
  return samples;
}

void Samples::Write(const std::string& name) const {
  const auto count = static_cast<int64_t>(labels.size());
  WriteFloats(name + "-x.npy", {count, kFeatures}, inputs);
  WriteTestFile(name + "-y.npy", NpyFile("<i8", {count}, BytesOf(labels)));
}

void WriteFloats(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  WriteTestFile(name, NpyFile("<f4", shape, BytesOf(values)));
}

void WriteSmallJob() {
  Samples::Random(101, 1).Write("train");
  Samples::Random(10, 2).Write("eval");
  WriteTestFile("job.yaml", R"(output: run
model:
  layers: [{linear: {features: 16}}, tanh, {linear: {features: 3}}]
data:
  format: npy
  train: {inputs: train-x.npy, targets: train-y.npy}
  eval: {inputs: eval-x.npy, targets: eval-y.npy}
train: {batch: 10, steps: 20}
optimizer: {type: sgd, lr: 0.1, momentum: 0.5}
cluster: {workers: 2}
parallel: {tensor: 1, pipeline: 1, shard: none}
)");
}

Weights ReadWeights(const std::string& run) {
  const SafetensorsReader file(TestPath(run + "/model.safetensors"));
  Weights weights;
  for (const auto& [name, entry] : file.entries()) {
    std::vector<float>& values = weights[name];
    values.resize(NumElements(entry.shape));
    file.Read(name, DType::kF32, 0, std::as_writable_bytes(std::span(values)));
  }
  return weights;
}

void ExpectClose(const std::vector<float>& actual, const std::vector<float>& expected) {
  ASSERT_FALSE(expected.empty());
  EXPECT_THAT(actual, ::testing::Pointwise(::testing::FloatNear(1e-5F), expected));
}

void ExpectSameWeights(const std::string& run, const std::string& other_run) {
  const Weights weights = ReadWeights(run);
  const Weights others = ReadWeights(other_run);
  ASSERT_EQ(weights.size(), others.size());
  for (const auto& [name, values] : others) {
    SCOPED_TRACE(name);
    ExpectClose(weights.at(name), values);
  }
}

void ExpectAnAgreedStop(const std::string& run) {
  const nlohmann::json status = Status(run);
  ASSERT_EQ(status.at("state"), "stopped") << status;
  const int64_t step = status.at("step");
  EXPECT_EQ(std::ssize(Events("step", run)), step);
  EXPECT_TRUE(Exists(absl::StrCat(run, "/checkpoints/step-", step, "/manifest.json")));
  for (const int rank : {0, 1}) {
    EXPECT_THAT(ReadText(absl::StrCat(run, "/logs/worker-", rank, ".log")),
                ::testing::HasSubstr(absl::StrCat("finished its last step, ", step, "\n")));
  }
}

std::vector<std::string> SmallGpt(std::vector<std::string> extra) {
  std::string text;
  for (int i = 0; i < 500; ++i) absl::StrAppend(&text, i, " squared is ", i * i, ". ");
  if (!Exists("squares.txt")) WriteTestFile("squares.txt", text);
  extra.insert(
      extra.begin(),
      {"model={type: gpt2, vocab: 256, context: 16, layers: 2, heads: 2, width: 32, dropout: 0.1}",
       "data={format: text, train: squares.txt}", "optimizer={type: adamw}", "train.clip_norm=1"});
  return extra;
}

void ExpectTheLocalGptsLosses(const std::string& run) {
  if (!Exists("local")) Train(SmallGpt({"output=local", "cluster.workers=1"}));
  ExpectClose(Series("step", "loss", run), Series("step", "loss", "local"));
}

}  // namespace lockstep
