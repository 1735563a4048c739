#include "engine/planning/planner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <set>
#include <span>

#include "absl/strings/str_join.h"
#include "engine/passes/ports.h"
#include "engine/planning/estimate.h"
#include "engine/planning/modelled_device.h"
#include "engine/training/loaded_plan.h"
#include "kernels/base/error.h"
#include "kernels/base/number_text.h"
#include "kernels/base/rounding.h"
#include "kernels/devices.h"
#include "proto/machine.pb.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

// What a node of a graph leaves in a worker's heap: its forms in each pass, and its kernel.
constexpr int64_t kBytesPerNode = 1700;
constexpr int64_t kMebibyte = 1 << 20;
constexpr int kMostPlannedWorkers = 1024;

// Predictions are not exact, so a plainer layout wins unless each thing that another adds gains
// this.
double RankingSeconds(const Layout& layout) {
  constexpr double kHandicap = 0.02;
  const Parallelism& mesh = layout.mesh;
  const auto additions =
      std::ranges::count(std::array{mesh.tensor > 1, mesh.pipeline > 1, mesh.shard != Shard::kNone,
                                    mesh.recompute, layout.micro_batch.has_value()},
                         true);
  return layout.step_seconds * (1 + kHandicap * static_cast<double>(additions));
}

std::vector<int> SizesFor(int workers, std::optional<int> given) {
  std::vector<int> sizes;
  for (int size = 1; size <= workers; ++size) {
    if (workers % size == 0 && given.value_or(size) == size) sizes.push_back(size);
  }
  return sizes;
}

MemoryUse MemoryByKind(const Workspace::Needs& needs, const proto::Plan& plan,
                       const Recipe& recipe) {
  const std::set<std::string_view> frozen(recipe.frozen.begin(), recipe.frozen.end());
  int64_t trained = 0;
  MemoryUse use = {.activations = needs.arena_bytes + needs.slot_bytes};
  std::map<std::string_view, int64_t> ports = needs.ports;
  for (const proto::StateTensor& state : plan.state()) {
    const auto own = ports.extract(state.name());
    if (!own) continue;
    (state.role() == proto::StateTensor::OPTIMIZER ? use.optimizer : use.weights) += own.mapped();
    if (state.role() == proto::StateTensor::PARAMETER && !frozen.contains(state.name()))
      trained += own.mapped();
  }
  for (const auto& [name, bytes] : ports) {
    int64_t& other = name.starts_with(port::kWholePrefix) ? use.weights : use.activations;
    (name.starts_with(port::kGradientPrefix) ? use.gradients : other) += bytes;
  }
  // Gradients that are not accumulated take the room that activations leave in the arena.
  if (use.gradients == 0) use.activations -= use.gradients = std::min(trained, needs.arena_bytes);
  return use;
}

std::vector<Layout> RunnersUp(const std::vector<Layout>& candidates, const Layout& chosen,
                              double limit) {
  constexpr size_t kMostOfEachKind = 3;
  std::array<std::vector<Layout>, 2> too_large_and_slower;
  std::vector<const Parallelism*> shown = {&chosen.mesh};
  for (const Layout& layout : candidates) {
    const bool is_slower = &layout > &chosen;
    std::vector<Layout>& kind = too_large_and_slower[is_slower ? 1 : 0];
    const auto is_alike = [&](const Parallelism* other) {
      return std::tie(other->data, other->tensor, other->shard) ==
             std::tie(layout.mesh.data, layout.mesh.tensor, layout.mesh.shard);
    };
    if (kind.size() == kMostOfEachKind || std::ranges::any_of(shown, is_alike) ||
        (is_slower && static_cast<double>(layout.peak_bytes) > limit)) {
      continue;
    }
    shown.push_back(&layout.mesh);
    kind.push_back(layout);
  }
  std::ranges::move(too_large_and_slower[1], std::back_inserter(too_large_and_slower[0]));
  return too_large_and_slower[0];
}

// The mildest method that saves most of what any can. They come in that order, and async, which is
// for uneven workers, is last.
std::optional<SyncOption> Suggest(const std::vector<SyncOption>& options, double step_seconds) {
  constexpr double kLeastSecondsSaved = 1e-3;
  constexpr double kNearlyAsFast = 1.5;
  if (options.empty()) return std::nullopt;
  const std::span others = std::span(options).subspan(1, options.size() - 2);
  double fastest = step_seconds;
  for (const SyncOption& option : others) {
    if (option.fits) fastest = std::min(fastest, option.step_seconds);
  }
  if (step_seconds - fastest < std::max(fastest, kLeastSecondsSaved)) return std::nullopt;
  return *std::ranges::find_if(others, [&](const SyncOption& option) {
    return option.fits && option.step_seconds <= kNearlyAsFast * fastest;
  });
}

}  // namespace

Planner::Planner(const TracedModel& model, PlanningJob job, std::string device)
    : model_(model),
      job_(std::move(job)),
      device_(std::move(device)),
      profiled_on_(DeviceLike(1)),
      profiler_(std::make_unique<Profiler>(model, job_.recipe, *profiled_on_)) {}

Planner::~Planner() = default;

std::unique_ptr<Device> Planner::DeviceLike(int threads) const {
  return device_ == "cpu" ? OpenDevice("cpu", {.threads = threads}) : MakeModelledDevice();
}

// On a GPU it is an allowance: for the context, NCCL's buffers and the libraries' workspaces. One
// that uses the host's memory has the worker's own process to make room for as well.
int64_t Planner::RuntimeBytes(const Layout& layout, const Workforce& workforce) const {
  if (!UsesHostMemory(device_))
    return (workforce.workers > 1 && workforce.uses_nccl ? 2048 : 512) * kMebibyte;
  // The loader holds two of a replica's shares of a step, and two passes of an evaluation.
  const int64_t share = DivideUp(job_.batch, layout.mesh.data);
  const int64_t pass = std::min(layout.micro_batch.value_or(share), job_.batch);
  const int64_t loaded = 2 * (RoundUp(share, pass) + pass) * job_.sample_bytes;
  const int64_t for_compute = device_ == "cpu" ? 3 * workforce.threads : 256;
  return (47 + for_compute) * kMebibyte + job_.data_bytes + loaded +
         profiler_->ServerBytes(job_.recipe.sync, layout.mesh.data);
}

std::vector<Parallelism> Planner::Meshes(const Workforce& workforce, const LayoutKeys& keys) {
  std::vector<Parallelism> meshes;
  std::vector<Parallelism> last_resorts;
  for (int tensor : SizesFor(workforce.workers, job_.recipe.reproducible ? 1 : keys.tensor)) {
    const bool is_sound =
        keys.tensor || tensor == 1 ||
        (workforce.machine.workers_per_host() % tensor == 0 &&
         std::ranges::any_of(profiler_->Tensors(tensor), &TensorProfile::is_split));
    for (int pipeline : SizesFor(workforce.workers / tensor, keys.pipeline)) {
      const int data = workforce.workers / tensor / pipeline;
      if (keys.data.value_or(data) == data && pipeline <= std::ssize(model_.blocks()))
        (is_sound ? meshes : last_resorts).push_back({data, tensor, pipeline});
    }
  }
  return meshes.empty() ? last_resorts : meshes;
}

std::vector<std::optional<int64_t>> Planner::MicroBatches(int replicas) const {
  std::vector<std::optional<int64_t>> sizes = {job_.recipe.micro_batch};
  if (job_.recipe.micro_batch || profiler_->has_batch_norm()) return sizes;
  for (int64_t size = DivideUp(job_.batch, replicas); size > 1;)
    sizes.emplace_back(size = (size + 1) / 2);
  return sizes;
}

std::vector<Layout> Planner::Candidates(const Workforce& workforce, LayoutKeys keys) {
  const SyncConfig& sync = job_.recipe.sync;
  if (!CanShardState(sync)) keys.shard = Shard::kNone;
  if (!CanSplitModel(sync)) keys.tensor = keys.pipeline = 1;
  std::vector<Layout> candidates;
  for (Parallelism mesh : Meshes(workforce, keys)) {
    for (const Shard shard : {Shard::kNone, Shard::kOptimizer, Shard::kAll}) {
      if (shard != keys.shard.value_or(mesh.data == 1 ? Shard::kNone : shard)) continue;
      for (const bool recompute : {false, true}) {
        if (recompute != keys.recompute.value_or(recompute)) continue;
        mesh.shard = mesh.data == 1 ? Shard::kNone : shard;
        mesh.recompute = recompute;
        for (const std::optional<int64_t> micro_batch : MicroBatches(mesh.data)) {
          Layout& layout = candidates.emplace_back(
              Estimate(*profiler_, job_.recipe, job_.batch, workforce.machine, mesh, micro_batch));
          layout.mesh.shard = shard;
          layout.peak_bytes += RuntimeBytes(layout, workforce);
        }
      }
    }
  }
  std::ranges::stable_sort(candidates, {}, RankingSeconds);
  // Local steps depend on the number of replicas, so that must not follow a measured rate.
  if (TakesLocalSteps(sync))
    std::ranges::stable_sort(candidates, std::greater(),
                             [](const Layout& layout) { return layout.mesh.data; });
  return candidates;
}

void Planner::PlanMemoryOf(Layout& layout, const Workforce& workforce) {
  const auto known = std::ranges::find_if(planned_, [&](const auto& entry) {
    return entry.first == workforce.threads && entry.second.mesh == layout.mesh &&
           entry.second.micro_batch == layout.micro_batch;
  });
  if (known != planned_.end()) {
    layout.memory = known->second.memory;
  } else {
    Recipe recipe = job_.recipe;
    recipe.micro_batch = layout.micro_batch;
    Workload workload = job_.workload(layout);
    workload.first_ranks_only = true;
    const proto::Plan plan = model_.Compile(recipe, workload);
    const std::unique_ptr<Device> device = DeviceLike(workforce.threads);
    for (int stage = 0; stage < layout.mesh.pipeline; ++stage) {
      LoadedPlan loaded(plan, layout.mesh.RankOf({.stage = stage}), *device);
      layout.memory.push_back(MemoryByKind(loaded.workspace().needs(), plan, recipe));
      if (device_ == "cpu") layout.memory.back().runtime = loaded.nodes() * kBytesPerNode;
    }
    planned_.emplace_back(workforce.threads, layout);
  }
  layout.peak_bytes = 0;
  for (MemoryUse& use : layout.memory) {
    // A host hands memory out in huge pages, and packs larger factors for a larger model.
    use.runtime += RuntimeBytes(layout, workforce) + (device_ == "cpu" ? use.total() / 70 : 0);
    layout.peak_bytes = std::max(layout.peak_bytes, use.total());
  }
}

const Layout* Planner::FindFit(std::vector<Layout>& candidates, const Workforce& workforce) {
  constexpr double kDoubt = 1.03;  // An estimate may be this much too high.
  constexpr int kSmallestTried = 3;
  const double limit = workforce.machine.memory();
  const auto fits = [&](Layout& layout) {
    const auto estimate = static_cast<double>(layout.peak_bytes);
    PlanMemoryOf(layout, workforce);
    // Layouts of one kind are misjudged alike.
    const double error = static_cast<double>(layout.peak_bytes) / estimate;
    const auto kind_of = [](const Layout& one) {
      return std::tuple(one.mesh.pipeline, one.mesh.shard, one.mesh.recompute,
                        one.micro_batch.has_value());
    };
    for (Layout& other : candidates) {
      if (other.memory.empty() && kind_of(other) == kind_of(layout))
        other.peak_bytes = static_cast<int64_t>(static_cast<double>(other.peak_bytes) * error);
    }
    return static_cast<double>(layout.peak_bytes) <= limit;
  };
  for (Layout& layout : candidates) {
    if (static_cast<double>(layout.peak_bytes) <= limit * kDoubt && fits(layout)) return &layout;
  }
  for (int tries = 0; tries < kSmallestTried && !candidates.empty(); ++tries) {
    Layout& smallest = *std::ranges::min_element(candidates, {}, &Layout::peak_bytes);
    if (!smallest.memory.empty()) break;
    if (fits(smallest)) return &smallest;
  }
  return nullptr;
}

std::vector<SyncOption> Planner::SyncOptions(const Layout& chosen, const Workforce& workforce) {
  std::vector<SyncOption> options;
  if (workforce.workers == 1) return options;
  const Parallelism mesh = {.data = workforce.workers, .recompute = chosen.mesh.recompute};
  std::optional<int64_t> micro_batch = job_.recipe.micro_batch;
  if (chosen.micro_batch && !micro_batch)
    micro_batch = std::min(*chosen.micro_batch, DivideUp(job_.batch, mesh.data));
  for (const SyncConfig& sync : std::initializer_list<SyncConfig>{
           AllReduceConfig{}, AllReduceConfig{.bf16 = true}, PowerSgdConfig{}, OneBitConfig{},
           BlockMomentumConfig{}, DilocoConfig{}, AsyncConfig{}}) {
    Recipe recipe = job_.recipe;
    recipe.reproducible = recipe.reproducible && sync == SyncConfig();
    if (CanShardState(sync) || sync.index() != recipe.sync.index()) recipe.sync = sync;
    const Layout layout =
        Estimate(*profiler_, recipe, job_.batch, workforce.machine, mesh, micro_batch);
    const int64_t bytes = layout.peak_bytes + RuntimeBytes(layout, workforce);
    options.push_back({recipe.sync, layout.step_seconds, layout.sent_bytes,
                       static_cast<double>(bytes) <= workforce.machine.memory()});
  }
  return options;
}

Choice Planner::Describe(const std::vector<Layout>& candidates, const Layout& chosen,
                         const Workforce& workforce) {
  Choice choice = {chosen, RunnersUp(candidates, chosen, workforce.machine.memory()),
                   SyncOptions(chosen, workforce)};
  if (job_.recipe.sync == SyncConfig() && !job_.recipe.reproducible)
    choice.suggested = Suggest(choice.sync_options, chosen.step_seconds);
  return choice;
}

Choice Planner::Choose(const Workforce& workforce) {
  std::vector<Layout> candidates = Candidates(workforce, job_.keys);
  const Layout* chosen = FindFit(candidates, workforce);
  if (chosen == nullptr) Refuse(candidates, workforce);
  return Describe(candidates, *chosen, workforce);
}

std::optional<Choice> Planner::TryChoose(const Workforce& workforce, const LayoutKeys& keys) {
  std::vector<Layout> candidates = Candidates(workforce, keys);
  const Layout* chosen = FindFit(candidates, workforce);
  if (chosen == nullptr) return std::nullopt;
  return Describe(candidates, *chosen, workforce);
}

void Planner::CheckFits(const Workforce& workforce) {
  std::vector<Layout> candidates = Candidates(workforce, job_.keys);
  const auto is_small = [&](const Layout& layout) {
    return 2 * static_cast<double>(layout.peak_bytes) < workforce.machine.memory();
  };
  if (std::ranges::none_of(candidates, is_small) && FindFit(candidates, workforce) == nullptr)
    Refuse(candidates, workforce);
}

void Planner::Refuse(const std::vector<Layout>& candidates, const Workforce& workforce) {
  const Layout* least = nullptr;
  for (const Layout& layout : candidates) {
    if (!layout.memory.empty() && (least == nullptr || layout.peak_bytes < least->peak_bytes))
      least = &layout;
  }
  if (least == nullptr) {
    throw BadInput("this layout needs more pipeline stages than the model has blocks, which is ",
                   model_.blocks().size());
  }
  const std::string limit = BytesText(static_cast<int64_t>(workforce.machine.memory()));
  std::string advice =
      absl::StrCat("No number of workers up to ", kMostPlannedWorkers, " would do with these keys");
  for (int more = workforce.workers; more < kMostPlannedWorkers;) {
    more = more < 8 ? more + 1
                    : std::min(kMostPlannedWorkers, static_cast<int>(std::bit_ceil(more + 1U)));
    proto::Machine machine = workforce.machine;
    if (machine.workers_per_host() >= workforce.workers && device_ == "cpu")
      machine.set_workers_per_host(more);
    const Workforce larger = {machine, more, workforce.threads, workforce.uses_nccl};
    std::vector<Layout> others = Candidates(larger, job_.keys);
    std::erase_if(others, [&](const Layout& one) {
      return static_cast<double>(one.peak_bytes) > machine.memory();
    });
    if (FindFit(others, larger) == nullptr) continue;
    advice = absl::StrCat("It would fit on ", more, " workers with ", limit, " each");
    break;
  }
  const int64_t mebibytes = DivideUp(least->peak_bytes, kMebibyte);
  throw BadInput("the job fits no layout of ", Counted(workforce.workers, "worker"), " with ",
                 limit, " each. The least that would do is ", mebibytes, "MiB, with ",
                 ToString(*least), ". ", advice);
}

std::string ToString(const Layout& layout) {
  const Parallelism& mesh = layout.mesh;
  std::vector<std::string> axes;
  if (mesh.data > 1 || mesh.ranks() == 1) axes.push_back(absl::StrCat("data ", mesh.data));
  if (mesh.tensor > 1) axes.push_back(absl::StrCat("tensor ", mesh.tensor));
  if (mesh.pipeline > 1) axes.push_back(absl::StrCat("pipeline ", mesh.pipeline));
  std::string text = absl::StrJoin(axes, " × ");
  if (mesh.shard != Shard::kNone) absl::StrAppend(&text, ", shard ", NameOf(mesh.shard));
  if (mesh.recompute) text += ", recompute";
  if (layout.micro_batch) absl::StrAppend(&text, ", micro-batch ", *layout.micro_batch);
  return text;
}

}  // namespace lockstep
