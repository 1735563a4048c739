#include "scheduler/job/starter_jobs.h"

#include <array>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep {
namespace {

constexpr std::array kStarterJobs = {
    StarterJob{"chat", "Tune a published chat model on conversations, with LoRA",
               "conversations in data/train.jsonl and data/eval.jsonl", R"(
model:
  type: pretrained
  from: HuggingFaceTB/SmolLM2-135M-Instruct  # A Hugging Face name, or a folder.
  lora: {rank: 16}  # Leave it out to train every weight, at about a tenth of the rate.

# Each line is {"messages": [{"role": "user", "content": "..."}, {"role": "assistant", ...}]},
# or {"prompt": "...", "completion": "..."}.
data:
  format: jsonl
  train: data/train.jsonl
  eval: data/eval.jsonl  # Optional.
  length: 1024  # Tokens. A longer conversation loses its end.
  train_on: assistant  # Which tokens have a loss; or last, or all.
  pack: true  # Several conversations to a row, so that little is padding.

train:
  batch: 8  # Rows in a step, whatever the number of workers.
  epochs: 3
  clip_norm: 1
  precision: f32  # Or bf16, for mixed precision.

optimizer: {type: adamw, lr: 2e-4}
schedule: {type: cosine, warmup: 10}
)"},
    StarterJob{"text-classifier", "Tune BERT to sort texts into classes",
               "labelled texts in data/train.jsonl and data/eval.jsonl", R"(
model:
  type: pretrained
  from: google-bert/bert-base-uncased  # A Hugging Face name, or a folder.

# Each line is {"text": "...", "label": "..."}. The labels of the training set are the classes.
data:
  format: jsonl
  train: data/train.jsonl
  eval: data/eval.jsonl  # Optional.
  length: 128  # Tokens. A longer text loses its end.

train:
  batch: 32  # Texts in a step, whatever the number of workers.
  epochs: 3
  clip_norm: 1
  precision: f32  # Or bf16, for mixed precision.

optimizer: {type: adamw, lr: 5e-5}
schedule: {type: linear, warmup: 10}
)"},
    StarterJob{"image-classifier", "Tune ResNet-50 to sort pictures into classes",
               "a folder of pictures for each class, in data/train and data/eval", R"(
# To start from random weights instead: {type: resnet, depth: 18, classes: 10}
model:
  type: pretrained
  from: microsoft/resnet-50  # A Hugging Face name, or a folder. It gets a head for your classes.

# JPEG and PNG files of any size, as in data/train/cat/1.jpg and data/train/dog/1.jpg.
data:
  format: images
  train: data/train
  eval: data/eval  # Optional.
  augment: {flip: true}  # Mirrors half of the training pictures.

train:
  batch: 32  # Pictures in a step, whatever the number of workers.
  epochs: 3
  precision: f32  # Or bf16, for mixed precision.

optimizer: {type: adamw, lr: 2e-4}
schedule: {type: cosine}
)"},
    StarterJob{"language-model", "Train a small GPT on plain text, from scratch",
               "text in data/train.txt and data/eval.txt", R"(
model:
  type: gpt2  # Or llama, with the same keys.
  vocab: 256  # The tokenizer's size.
  context: 128  # Tokens in a sample.
  layers: 4
  heads: 4
  width: 256

data:
  format: text
  train: data/train.txt  # Or a glob, such as "books/**/*.txt", or a list.
  eval: data/eval.txt  # Optional.
  tokenizer: bytes  # Or a tokenizer.json.

train:
  batch: 16  # Samples in a step, whatever the number of workers.
  steps: 2000
  eval_every: 250
  clip_norm: 1
  precision: f32  # Or bf16, for mixed precision.

optimizer: {type: adamw, lr: 1e-3, betas: [0.9, 0.95]}
schedule: {type: cosine, warmup: 100, final_lr: 1e-4}
)"},
    StarterJob{"tabular", "Train a small network on rows of numbers",
               "NumPy arrays in data/: train-x.npy, train-y.npy, eval-x.npy and eval-y.npy", R"(
model:
  type: sequential
  layers:  # Input sizes come from the data.
    - linear: {features: 128}
    - relu
    - dropout: {p: 0.1}
    - linear: {features: 10}  # One output for each class.

# Files from numpy.save. The inputs are [rows, features], best scaled to about 1. The targets are
# [rows], with classes counted from 0.
data:
  format: npy
  train: {inputs: data/train-x.npy, targets: data/train-y.npy}
  eval: {inputs: data/eval-x.npy, targets: data/eval-y.npy}  # Optional.

train:
  batch: 64  # Rows in a step, whatever the number of workers.
  epochs: 20
  loss: cross_entropy  # To predict numbers: mse, with targets of the outputs' shape.

optimizer: {type: adamw, lr: 1e-3}
schedule: {type: cosine}
)"},
    StarterJob{"onnx", "Train your own model, from an ONNX file",
               "model.onnx, and in data/: train-x.npy, train-y.npy, eval-x.npy and eval-y.npy", R"(
# From PyTorch, export with optimize=False and a batch axis of any size.
model:
  type: onnx
  path: model.onnx
  freeze: []  # Globs over the names of parameters that keep their values.

# Files from numpy.save, whose first axis counts samples. For a model with several inputs, give a
# map from each one's name to its file.
data:
  format: npy
  train: {inputs: data/train-x.npy, targets: data/train-y.npy}
  eval: {inputs: data/eval-x.npy, targets: data/eval-y.npy}  # Optional.

train:
  batch: 64  # Samples in a step, whatever the number of workers.
  epochs: 10
  loss: cross_entropy  # On logits; or binary_cross_entropy, or mse.

optimizer: {type: adamw, lr: 1e-3}
schedule: {type: cosine}
)"},
};

constexpr std::string_view kStarterUsage = R"(#
# Paths are relative to this file. Any key can be changed for one launch, as in
#   trainctl launch FILE optimizer.lr=1e-4 output=runs/slower
# For an editor to check and complete the keys, see trainctl schema --help.
)";

constexpr std::string_view kStarterEnd = R"(
cluster:
  workers: auto  # One for each GPU, or on CPUs for each NUMA node.

checkpoint:
  every: 10m  # Or a number of steps. Launching again resumes from the last.
)";

}  // namespace

const StarterJob& FindStarterJob(std::string_view kind) {
  for (const StarterJob& job : kStarterJobs) {
    if (job.kind == kind) return job;
  }
  throw BadInput("unknown kind of task \"", kind, "\". The kinds are ", StarterKinds(", "));
}

std::string StarterKinds(std::string_view separator) {
  return absl::StrJoin(kStarterJobs, separator,
                       [](std::string* out, const StarterJob& job) { out->append(job.kind); });
}

std::string StarterSummaries() {
  std::string lines;
  for (const StarterJob& job : kStarterJobs)
    absl::StrAppendFormat(&lines, "  %-17s %s\n", job.kind, job.summary);
  return lines;
}

std::string StarterText(const StarterJob& job) {
  return absl::StrCat("# ", job.summary, ".\n# It needs ", job.needs, ".\n", kStarterUsage,
                      job.keys, kStarterEnd);
}

void WriteStarterJob(const StarterJob& job, const std::string& path, bool replace) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (path.empty()) throw BadInput("--out needs a file");
  const fs::path folder = fs::path(path).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, ignored))
    throw BadInput("cannot write ", path, ": there is no folder ", folder.string());
  const fs::file_status there = fs::symlink_status(path, ignored);
  if (fs::exists(there) && !fs::is_regular_file(there))
    throw BadInput(path, " exists and is not a plain file. Name another with --out");
  if (fs::exists(there) && !replace)
    throw BadInput(path, " exists, and is left as it is. Name another with --out, or use --force");
  AtomicFile file(path);
  file.Append(StarterText(job));
  if (replace) {
    file.PublishOver();
  } else {
    file.PublishNew();
  }
}

}  // namespace lockstep
