#include "scheduler/job/job_rules.h"

#include <algorithm>
#include <ctime>
#include <set>

#include "absl/strings/str_join.h"
#include "kernels/base/os/network.h"
#include "kernels/base/rounding.h"
#include "scheduler/job/engine_configs.h"
#include "scheduler/job/yaml_tree.h"

namespace lockstep {
namespace {

void CompletePool(proto::Layer::Pool& pool, const std::string& key, const Origins& origins) {
  if (pool.stride().empty()) *pool.mutable_stride() = pool.kernel();
  for (int axis = 0; axis < 2; ++axis) {
    if (pool.padding(axis) > pool.kernel(axis) / 2) {
      throw origins.ErrorAt(key + ".padding", "padding ", pool.padding(axis),
                            " is more than half of the kernel, ", pool.kernel(axis));
    }
  }
}

void CompleteLayer(proto::Layer& layer, const std::string& key, const Origins& origins) {
  if (layer.has_max_pool()) CompletePool(*layer.mutable_max_pool(), key + ".max_pool", origins);
  if (layer.has_avg_pool()) CompletePool(*layer.mutable_avg_pool(), key + ".avg_pool", origins);
  if (layer.has_conv2d() && layer.conv2d().channels() % layer.conv2d().groups() != 0) {
    throw origins.ErrorAt(key + ".conv2d.groups", "channels, ", layer.conv2d().channels(),
                          ", must be a multiple of groups, ", layer.conv2d().groups());
  }
}

void CompleteLlama(proto::Model::Llama& llama, const Origins& origins) {
  if (llama.width() % (2 * int64_t{llama.heads()}) != 0) {
    throw origins.ErrorAt("model.heads", "\"model.width\", ", llama.width(),
                          ", must be a multiple of twice \"model.heads\", ", llama.heads(),
                          ", since rotary positions pair a head's features");
  }
  if (!llama.has_kv_heads()) llama.set_kv_heads(llama.heads());
  if (llama.heads() % llama.kv_heads() != 0) {
    throw origins.ErrorAt("model.kv_heads", "\"model.heads\", ", llama.heads(),
                          ", must be a multiple of \"model.kv_heads\", ", llama.kv_heads());
  }
  constexpr int32_t kMultiple = 256;
  if (!llama.has_hidden()) llama.set_hidden(RoundUp(8 * llama.width() / 3, kMultiple));
}

void CompletePretrained(proto::Model::Pretrained& model, const Origins& origins) {
  if (model.has_revision() && model.from().starts_with('/')) {
    throw origins.ErrorAt("model.revision", "\"model.revision\" is for a model on the hub, but ",
                          model.from(), " is a folder");
  }
  if (!model.has_lora()) return;
  proto::Model::Lora& lora = *model.mutable_lora();
  if (!lora.has_alpha()) lora.set_alpha(lora.rank());
  if (lora.targets_size() == 1 && lora.targets(0) == "all-linear") lora.clear_targets();
}

void CompleteModel(proto::Model& model, const Origins& origins) {
  if (model.has_pretrained()) CompletePretrained(*model.mutable_pretrained(), origins);
  if (model.has_llama()) CompleteLlama(*model.mutable_llama(), origins);
  for (int i = 0; i < model.sequential().layers_size(); ++i) {
    CompleteLayer(*model.mutable_sequential()->mutable_layers(i), absl::StrCat("model.layers.", i),
                  origins);
  }
  if (model.has_gpt2() && model.gpt2().width() % model.gpt2().heads() != 0) {
    throw origins.ErrorAt("model.heads", "\"model.width\", ", model.gpt2().width(),
                          ", must be a multiple of \"model.heads\", ", model.gpt2().heads());
  }
}

template <typename Sequences>
void CompleteLength(Sequences& data, const proto::Model& model, const Origins& origins) {
  const int32_t context = model.has_llama() ? model.llama().context() : model.gpt2().context();
  if (context == 0) {
    if (data.length() > 0 || model.has_pretrained()) return;
    throw origins.ErrorAt("data.length",
                          "missing key \"data.length\", and the model has no context to use");
  }
  if (data.length() == 0) data.set_length(context);
  if (data.length() > context) {
    throw origins.ErrorAt("data.length", "\"data.length\", ", data.length(),
                          ", is longer than \"model.context\", ", context);
  }
}

template <typename Texts>
void CompleteTokenizer(Texts& data, const proto::Model& model, const Origins& origins) {
  if (!data.has_tokenizer() && !model.has_pretrained()) data.set_tokenizer("bytes");
  if (data.has_tokenizer() && data.tokenizer() != "bytes" && !data.tokenizer().starts_with('/')) {
    throw origins.ErrorAt("data.tokenizer",
                          "\"data.tokenizer\" must be bytes, a tokenizer.json or its folder, not ",
                          Quoted(data.tokenizer()));
  }
}

template <typename Labelled>
void CheckLabels(const Labelled& data, const Origins& origins) {
  for (std::set<std::string_view> seen; const std::string& label : data.labels()) {
    if (!seen.insert(label).second)
      throw origins.ErrorAt("data.labels", "\"data.labels\" has ", Quoted(label), " twice");
  }
}

void CompleteJsonl(proto::Data::Jsonl& data, const proto::Model& model, const Origins& origins) {
  CompleteLength(data, model, origins);
  CompleteTokenizer(data, model, origins);
  CheckLabels(data, origins);
  std::tm parsed = {};
  const char* rest = data.has_date() ? strptime(data.date().c_str(), "%Y-%m-%d", &parsed) : "";
  if (rest == nullptr || *rest != '\0')
    throw origins.ErrorAt("data.date", "\"data.date\" must be as 2025-01-31, not ",
                          Quoted(data.date()));
}

void CheckChannelCounts(const proto::Data::Normalize& normalize, const Origins& origins) {
  const int means = normalize.mean_size();
  const int stds = normalize.std_size();
  if (means > 1 && stds > 1 && means != stds) {
    throw origins.ErrorAt("data.normalize.std", "\"data.normalize\" has ", means,
                          " values of mean but ", stds, " of std. Give one for each channel");
  }
}

void CompleteData(proto::Data& data, const proto::Model& model, const Origins& origins) {
  if (data.has_text()) CompleteLength(*data.mutable_text(), model, origins);
  if (data.has_tokens()) CompleteLength(*data.mutable_tokens(), model, origins);
  if (data.has_text()) CompleteTokenizer(*data.mutable_text(), model, origins);
  if (data.has_jsonl()) CompleteJsonl(*data.mutable_jsonl(), model, origins);
  if (proto::Data::Images* images = ImagesIn(data)) {
    if (!images->has_size() && !model.has_pretrained())
      images->set_size(data.has_cifar() ? 32 : 224);
    CheckChannelCounts(images->normalize(), origins);
    CheckLabels(*images, origins);
  }
  const proto::Data::Npy& npy = data.npy();
  if (!npy.image() && (npy.has_normalize() || npy.has_augment())) {
    const std::string key = npy.has_normalize() ? "data.normalize" : "data.augment";
    throw origins.ErrorAt(key, Quoted(key), " is for images. Set \"data.image\" to true");
  }
  CheckChannelCounts(data.has_npy() ? npy.normalize() : data.idx().normalize(), origins);
}

void CompleteRunLength(proto::Train& train, const Origins& origins) {
  if (!train.has_steps() && !train.has_epochs()) {
    throw origins.ErrorAt("train", "give the run's length as \"train.steps\" or \"train.epochs\"");
  }
  if (!train.has_steps() || !train.has_epochs()) return;
  const std::string command_line = Place{}.ToString();
  const bool steps_overridden = origins.Of("train.steps") == command_line;
  if (steps_overridden == (origins.Of("train.epochs") == command_line)) {
    throw origins.ErrorAt("train.epochs",
                          "\"train.steps\" and \"train.epochs\" are both set. Keep one of them");
  }
  if (steps_overridden) {
    train.clear_epochs();
  } else {
    train.clear_steps();
  }
}

// Enough micro-batches for a few workers, each small enough for one. Batch norm cannot train on a
// lone sample, so where samples are not sequences, none is left over.
int32_t ReproducibleMicroBatch(const proto::Job& job) {
  constexpr int32_t kMicroBatches = 8;
  constexpr int32_t kMostTokens = 4096;
  const int32_t batch = job.train().batch();
  const int32_t length = static_cast<int32_t>(DataConfigOf(job).length);
  int32_t size = (batch + kMicroBatches - 1) / kMicroBatches;
  if (length > 0) return std::clamp(kMostTokens / length, 1, size);
  while (size < batch && (size == 1 || batch % size == 1)) ++size;
  return size;
}

void CompleteReproducible(proto::Job& job, const Origins& origins) {
  if (!job.train().reproducible()) return;
  if (job.parallel().tensor() > 1) {
    throw origins.ErrorAt(
        "parallel.tensor",
        "\"parallel.tensor\" splits the sums inside a layer, so it cannot go with "
        "\"train.reproducible\". Use \"parallel.shard\" or \"parallel.pipeline\"");
  }
  if (!job.train().has_micro_batch())
    job.mutable_train()->set_micro_batch(ReproducibleMicroBatch(job));
}

void CheckSync(const proto::Job& job, const Origins& origins) {
  const SyncConfig sync = SyncConfigOf(job);
  if (sync == SyncConfig()) return;
  const bool is_narrow = std::holds_alternative<AllReduceConfig>(sync);
  const std::string key = is_narrow ? "sync.precision" : "sync.type";
  const std::string method = absl::StrCat(Quoted(key), " ", is_narrow ? "bf16" : NameOf(sync));
  if (job.train().reproducible()) {
    throw origins.ErrorAt(key, method, " gives a result that depends on ",
                          std::holds_alternative<AsyncConfig>(sync) ? "which worker finishes first"
                                                                    : "the number of workers",
                          ", so it cannot go with \"train.reproducible\". Keep one of them");
  }
  const proto::Parallel& parallel = job.parallel();
  if (parallel.has_shard() && parallel.shard() != "none" && !CanShardState(sync)) {
    throw origins.ErrorAt("parallel.shard", method,
                          " needs each replica to hold its weights and optimizer state, so it "
                          "cannot go with \"parallel.shard\" ",
                          parallel.shard(),
                          ". Leave that out, or use allreduce with \"sync.precision\" bf16");
  }
  if ((parallel.tensor() > 1 || parallel.pipeline() > 1) && !CanSplitModel(sync)) {
    const std::string split = parallel.tensor() > 1 ? "parallel.tensor" : "parallel.pipeline";
    throw origins.ErrorAt(split, method,
                          " needs each worker to hold the whole model, so it cannot go with ",
                          Quoted(split), ". Leave that out, or use block_momentum or diloco");
  }
}

void CheckUpdates(const proto::Job& job, const Origins& origins) {
  if (job.optimizer().sgd().nesterov() && job.optimizer().sgd().momentum() == 0) {
    throw origins.ErrorAt("optimizer.nesterov",
                          "\"optimizer.nesterov\" needs \"optimizer.momentum\" above 0");
  }
  const proto::RateSchedule& schedule = job.schedule();
  if (schedule.has_steps() && schedule.steps() < schedule.warmup()) {
    throw origins.ErrorAt("schedule.steps", "\"schedule.steps\", ", schedule.steps(),
                          ", counts from the run's start, so it cannot be less than "
                          "\"schedule.warmup\", ",
                          schedule.warmup());
  }
}

void CompleteHosts(proto::Cluster& cluster, const Origins& origins) {
  constexpr int kMostHosts = 1024;
  if (cluster.hosts_size() > kMostHosts) {
    throw origins.ErrorAt("cluster.hosts", "a job may have ", kMostHosts, " hosts, not ",
                          cluster.hosts_size());
  }
  std::set<std::string> seen;
  for (std::string& host : *cluster.mutable_hosts()) {
    const std::string key = absl::StrCat("cluster.hosts.", seen.size());
    Endpoint endpoint;
    try {
      endpoint = ParseEndpoint(host, kDaemonPort);
    } catch (const Error& error) {
      throw origins.ErrorAt(key, error.what());
    }
    if (endpoint.port == 0 || endpoint.host == kEveryAddress)
      throw origins.ErrorAt(key, Quoted(host), " does not name one host and one port");
    host = ToString(endpoint);
    if (!seen.insert(host).second) {
      throw origins.ErrorAt(
          key, host, " is listed twice. For more workers on a host, set \"cluster.workers\"");
    }
  }
}

}  // namespace

int GivenWorkers(const proto::Parallel& parallel) {
  return std::max(parallel.data(), 1) * std::max(parallel.tensor(), 1) *
         std::max(parallel.pipeline(), 1);
}

void CheckLayout(const LoadedJob& loaded, int workers, const std::string& cause) {
  const proto::Parallel& parallel = loaded.job.parallel();
  std::vector<std::string> keys;
  std::vector<int> sizes;
  for (const auto& [key, size] : {std::pair{"parallel.data", parallel.data()},
                                  {"parallel.tensor", parallel.tensor()},
                                  {"parallel.pipeline", parallel.pipeline()}}) {
    if (size == 0) continue;
    keys.emplace_back(key);
    sizes.push_back(size);
  }
  const int given = GivenWorkers(parallel);
  const SyncConfig sync = SyncConfigOf(loaded.job);
  if (parallel.has_data() && !CanSplitModel(sync) && workers != given) {
    throw loaded.origins.ErrorAt("parallel.data", "\"parallel.data\" is ", given, " but ", cause,
                                 ", and under ", NameOf(sync),
                                 " each worker is a replica. Make them agree");
  }
  const bool is_whole = keys.size() == 3;
  if (is_whole ? workers == given : workers % given == 0) return;
  throw loaded.origins.ErrorAt(
      keys.front(), "\"", absl::StrJoin(keys, "\" × \""), "\" is ", absl::StrJoin(sizes, " × "),
      " but ", cause, is_whole ? ". Make them agree" : ". It must divide the workers", ": use ",
      given, is_whole ? "" : " or a multiple", ", or leave a key auto");
}

void ApplyRules(LoadedJob& loaded) {
  proto::Job& job = loaded.job;
  CompleteModel(*job.mutable_model(), loaded.origins);
  CompleteData(*job.mutable_data(), job.model(), loaded.origins);
  CompleteRunLength(*job.mutable_train(), loaded.origins);
  CheckUpdates(job, loaded.origins);
  CheckSync(job, loaded.origins);
  CompleteReproducible(job, loaded.origins);
  if (job.cluster().has_workers()) {
    CheckLayout(loaded, job.cluster().workers(),
                absl::StrCat("\"cluster.workers\" is ", job.cluster().workers(), " (",
                             loaded.origins.Of("cluster.workers"), ")"));
  } else if (GivenWorkers(job.parallel()) > kMostJobWorkers) {
    throw loaded.origins.ErrorAt("parallel", "this layout takes ", GivenWorkers(job.parallel()),
                                 " workers, but a job has at most ", kMostJobWorkers);
  }
  CompleteHosts(*job.mutable_cluster(), loaded.origins);
}

}  // namespace lockstep
