// What users write, and what a run directory holds.
#include "absl/strings/strip.h"
#include "proto/machine.pb.h"
#include "scheduler/checkpoint/manifest.h"
#include "scheduler/job/job_file.h"
#include "scheduler/launch/contact.h"
#include "scheduler/report/run_json.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

constexpr const char* kSampleJob =
    R"(model: {type: gpt2, vocab: 256, context: 8, layers: &n 2, heads: *n, width: 8}
data:
  format: text
  train: ["a*.txt", "${LOCKSTEP_CACHE}/b.txt"]
train: {batch: 4, steps: 1e3, reproducible: true}
optimizer: {type: adamw, lr: 3e-4}
checkpoint: {every: 1.5m, keep: 2}
cluster: {hosts: ["a:7070", "[::1]"], memory: 1.5GiB}
)";

// The input is a job file, a description of machines, or an override.
bool ReadsJob(std::string_view input) {
  static const std::string good = ScratchFile("good.yaml", kSampleJob);
  const std::string path = ScratchFile("job.yaml", input);
  return Accepted([&] { JobToYaml(LoadJob(path).job); }) || Accepted([&] { LoadMachine(path); }) ||
         Accepted([&] { JobToYaml(LoadJob(good, {std::string(input)}).job); });
}

// Otherwise no changed manifest would get past its checksum.
std::string WithManifestChecksum(std::string_view object) {
  if (!absl::ConsumeSuffix(&object, "}")) return std::string(object);
  FileDigest digest;
  digest.Add(object);
  return absl::StrCat(object, ",\n \"manifest_crc32\": ", digest.checksum, "\n}\n");
}

// The input is a checkpoint's manifest, status.json, or the coordinator's addresses.
bool ReadsRunFile(std::string_view input) {
  const std::string path =
      ScratchFile(absl::StrCat("run/", kManifestName), WithManifestChecksum(input));
  bool has_contact = false;
  Accepted([&] { has_contact = ReadContact(path).has_value(); });
  return Accepted([] { ManifestJson(ReadManifest(ScratchFolder() + "/run")); }) ||
         ParseStatus(input) || has_contact;
}

}  // namespace

std::vector<Target> JobTargets() {
  JobStatus status;
  status.workers.resize(2);
  return {
      {"job",
       {kSampleJob, "parallel={data: 2, shard: all}", "schedule.warmup=10",
        R"({"name": "a", "device": "cpu", "workers_per_host": 2, "memory": "1GiB", "elementwise": 1e9,
"f32": {"matmul": 1, "convolution": 1, "attention": 1}, "bandwidth": "9GB", "launch": "0.001s",
"bf16": {"matmul": 1, "convolution": 1, "attention": 1}, "inside_host": {"bandwidth": 9, "latency": "0s"},
"between_hosts": {"bandwidth": 9, "latency": "1s"}})",
        R"({"model": {"type": "pretrained", "from": "a/b", "lora": {"rank": 2, "targets": ["q"]}},
"data": {"format": "jsonl", "train": "a", "length": 8, "pack": true}, "train": {"batch": 2, "epochs": 1}})",
        R"({"model": {"type": "sequential", "layers": [{"conv2d": {"channels": 4, "kernel": 3}}, "relu", "flatten",
{"linear": {"features": 2}}]}, "data": {"format": "idx", "train": {"inputs": "x", "targets": "y"},
"normalize": {"mean": 0.5, "std": [0.2]}}, "train": {"batch": 2, "steps": 1}})"},
       ReadsJob},
      {"run",
       {StatusJson(status), "token\n127.0.0.1:7070 [::1]:7070\n/certificates",
        R"({"format": 1, "step": 10, "final": true, "schedule_steps": 10, "train_samples": 9,
"eval_loss": 0.7, "mesh": {"data": 1, "tensor": 2, "pipeline": 1},
"files": [{"size": 600, "crc32": 1}, {"size": 600, "crc32": 2}],
"tensors": [{"name": "w", "dtype": "f32", "shape": [16, 6], "stage": 0, "rows_shared": true,
"split": {"dim": 0, "outer": 1, "bounds": [0, 8, 16]}}]})"},
       ReadsRunFile}};
}

}  // namespace lockstep::fuzz
