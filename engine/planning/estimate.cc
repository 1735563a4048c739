#include "engine/planning/estimate.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/optim/optimizer.h"
#include "engine/passes/bucket.h"
#include "kernels/base/rounding.h"
#include "proto/machine.pb.h"

namespace lockstep {
namespace {

// The link that a group's collectives go over.
class Wire {
 public:
  // The members are every `stride`th rank, within a run of `span`.
  Wire(const proto::Machine& machine, int members, int stride, int span) : members_(members) {
    const proto::Machine::Link& inside = machine.inside_host();
    const proto::Machine::Link& between = machine.between_hosts();
    const bool leaves_host = machine.workers_per_host() % span != 0;
    // A host's members pool their shares of its network, and only one step of a ring leaves it.
    const double pooled = between.bandwidth() * std::max(1, machine.workers_per_host() / stride);
    bandwidth_ = !leaves_host
                     ? inside.bandwidth()
                     : std::min(pooled, inside.bandwidth() > 0 ? inside.bandwidth() : pooled);
    latency_ =
        (leaves_host ? between : inside).latency() * std::max(1.0, 2 * std::log2(members) - 1);
    // A CPU moves the bytes itself, so only the time that they spend on a network can hide.
    if (machine.device() == "cpu")
      busy_share_ = inside.bandwidth() > 0 ? bandwidth_ / inside.bandwidth() : 0.5;
  }

  double Seconds(const Traffic& traffic) const {
    return members_ == 1 ? 0 : traffic.bytes / bandwidth_ + traffic.messages * latency_;
  }
  // What is left of that when there is `compute` to run beside it.
  double SecondsBeside(const Traffic& traffic, double compute) const {
    return std::max(Seconds(traffic) - compute, busy_share_ * Seconds(traffic));
  }

 private:
  int members_;
  double bandwidth_ = 0;
  double latency_ = 0;
  double busy_share_ = 0;
};

// The state that some blocks read, in bytes as one replica has it whole.
struct Holdings {
  double shared_trained = 0;  // What replicas share out.
  double shared_frozen = 0;
  double whole_trained = 0;
  double whole_frozen = 0;
  double tied = 0;  // The trained state that another stage holds too.
  double shared_tensors = 0;
  double tensors = 0;

  double trained() const { return shared_trained + whole_trained; }
  double shared() const { return shared_trained + shared_frozen; }

  void Add(const TensorProfile& tensor, Shard shard) {
    const bool shares = tensor.has_rows &&
                        (shard == Shard::kAll || (shard == Shard::kOptimizer && tensor.is_trained));
    if (tensor.is_trained) {
      (shares ? shared_trained : whole_trained) += tensor.bytes;
    } else {
      (shares ? shared_frozen : whole_frozen) += tensor.bytes;
    }
    shared_tensors += shares ? 1 : 0;
    ++tensors;
  }
};

class Estimator {
 public:
  Estimator(Profiler& profiler, const Recipe& recipe, int64_t batch, const proto::Machine& machine,
            const Parallelism& mesh, std::optional<int64_t> micro_batch)
      : machine_(machine),
        mesh_(mesh),
        bf16_(recipe.bf16),
        in_order_(recipe.reproducible),
        sums_narrowing_(recipe.sync == SyncConfig(AllReduceConfig{.bf16 = true}) ? 0.5 : 1),
        sync_(CanShardState(recipe.sync) ? std::nullopt
                                         : std::optional(profiler.Profile(recipe.sync, mesh.data))),
        steps_apart_(StepsApart(recipe.sync, mesh.data)),
        slots_(static_cast<double>(OptimizerSlots(recipe.optimizer).size())),
        others_(1 - 1.0 / mesh.data),
        tensors_(profiler.Tensors(mesh.tensor)),
        profile_(ProfileFor(profiler, batch, mesh, micro_batch)),
        rounds_(micro_batch ? std::ceil(std::ceil(static_cast<double>(batch) /
                                                  static_cast<double>(*micro_batch)) /
                                        mesh.data)
                            : 1),
        over_tensor_(machine, mesh.tensor, 1, mesh.tensor),
        over_data_(machine, mesh.data, mesh.tensor, mesh.data * mesh.tensor),
        over_stages_(machine, std::min(mesh.pipeline, 2), mesh.ranks(), mesh.ranks()),
        by_block_(profile_.blocks.size()) {
    for (const TensorProfile& tensor : tensors_) {
      for (int block : tensor.blocks) by_block_[block].Add(tensor, mesh.shard);
    }
  }

  Layout Run() {
    if (mesh_.pipeline > 1) {
      const Pace pace(machine_, bf16_, kUncachedBytes);
      std::vector<double> costs(by_block_.size());
      for (size_t block = 0; block < costs.size(); ++block)
        costs[block] = RoundOf(block, pace).seconds;
      mesh_.stage_of_block = BalanceStages(costs, mesh_.pipeline);
    }
    const std::vector<Holdings> stages = HoldingsByStage();
    Layout layout = {mesh_};
    double slowest_round = 0;
    double slowest_end = 0;
    for (int stage = 0; stage < mesh_.pipeline; ++stage) {
      const double bytes = MemoryOf(stage, stages[stage]);
      const Pace pace(machine_, bf16_, bytes);
      const Cost round = RoundOfStage(stage, pace);
      const Cost end = EndOf(stages[stage], round.seconds, pace);
      layout.peak_bytes = std::max(layout.peak_bytes, static_cast<int64_t>(bytes));
      layout.sent_bytes =
          std::max(layout.sent_bytes, static_cast<int64_t>(rounds_ * round.sent + end.sent));
      layout.step_seconds += round.seconds;
      slowest_round = std::max(slowest_round, round.seconds);
      slowest_end = std::max(slowest_end, end.seconds);
    }
    layout.step_seconds += (rounds_ - 1) * slowest_round + slowest_end;
    return layout;
  }

 private:
  struct Cost {
    double seconds = 0;
    double sent = 0;
  };

  static const ModelProfile& ProfileFor(Profiler& profiler, int64_t batch, const Parallelism& mesh,
                                        std::optional<int64_t> micro_batch) {
    if (micro_batch) return profiler.Profile(mesh.tensor, std::min(*micro_batch, batch), 1);
    if (profiler.has_batch_norm()) return profiler.Profile(mesh.tensor, batch, mesh.data);
    return profiler.Profile(mesh.tensor, DivideUp(batch, mesh.data), 1);
  }

  double narrowing() const { return bf16_ ? 0.5 : 1; }
  bool IsRecomputed(size_t block) const { return mesh_.recompute && block + 1 < by_block_.size(); }
  int StageOf(size_t block) const { return mesh_.StageOf(static_cast<int>(block)); }

  std::vector<Holdings> HoldingsByStage() const {
    std::vector<Holdings> stages(mesh_.pipeline);
    for (const TensorProfile& tensor : tensors_) {
      const bool is_tied =
          !tensor.blocks.empty() && StageOf(tensor.blocks.front()) != StageOf(tensor.blocks.back());
      int last = -1;
      for (int block : tensor.blocks) {
        if (std::exchange(last, StageOf(block)) == StageOf(block)) continue;
        stages[last].Add(tensor, mesh_.shard);
        if (is_tied && tensor.is_trained) stages[last].tied += tensor.bytes;
      }
    }
    return stages;
  }

  // One micro-batch's trip through a block, there and back.
  Cost RoundOf(size_t block, const Pace& pace) const {
    const BlockProfile& profile = profile_.blocks[block];
    const Holdings& held = by_block_[block];
    Cost cost;
    for (const PassProfile* pass :
         {&profile.forward, &profile.backward, IsRecomputed(block) ? &profile.forward : nullptr}) {
      if (pass == nullptr) continue;
      const Traffic statistics = steps_apart_ ? Traffic() : pass->over_data;
      cost.seconds += pace.Seconds(pass->effort) + over_tensor_.Seconds(pass->over_tensor) +
                      over_data_.Seconds(statistics);
      cost.sent += pass->over_tensor.bytes + statistics.bytes;
    }
    const bool scatters = mesh_.shard == Shard::kAll;
    const double added = held.trained() - (scatters ? others_ * held.shared_trained : 0);
    if (rounds_ > 1) cost.seconds += pace.Seconds({.bytes = 3 * added, .launches = held.tensors});
    if (in_order_ && !scatters) {
      const Traffic terms = {others_ * held.trained(), held.tensors / 2};
      cost.seconds += over_data_.SecondsBeside(terms, cost.seconds);
      cost.sent += terms.bytes;
    }
    if (!scatters) return cost;
    const bool is_end = block == 0 || block + 1 == by_block_.size();
    const double moved =
        (is_end ? 1 : 2) * narrowing() * held.shared() + sums_narrowing_ * held.shared_trained;
    const Traffic traffic = {others_ * moved, (is_end ? 2 : 3) * held.shared_tensors};
    cost.seconds += over_data_.SecondsBeside(traffic, cost.seconds) +
                    pace.Seconds({.bytes = 2 * moved / mesh_.data, .launches = traffic.messages});
    cost.sent += traffic.bytes;
    return cost;
  }

  Cost RoundOfStage(int stage, const Pace& pace) const {
    Cost total;
    for (size_t block = 0; block < by_block_.size(); ++block) {
      if (StageOf(block) != stage) continue;
      const Cost cost = RoundOf(block, pace);
      total.seconds += cost.seconds;
      total.sent += cost.sent;
      for (const size_t neighbour : {block - 1, block + 1}) {
        if (neighbour >= by_block_.size() || StageOf(neighbour) == stage) continue;
        const Traffic handover = {profile_.blocks[std::min(block, neighbour)].output_bytes, 1};
        total.seconds += over_stages_.Seconds(handover);
        total.sent += handover.bytes;
      }
    }
    return total;
  }

  // All that happens once a step: the exchange of gradients, the update, and the gathers for a
  // whole step.
  Cost EndOf(const Holdings& held, double round_seconds, const Pace& pace) const {
    const double own = held.trained() - others_ * held.shared_trained;
    Traffic sums = {2 * others_ * held.whole_trained, std::ceil(held.whole_trained / kBucketBytes)};
    Traffic gathers;
    Effort effort = {.elementwise = (4 + 7 * slots_) * own / sizeof(float),
                     .bytes = (rounds_ > 1 ? 1 : 0) * own + (3 + 1.5 * slots_) * own,
                     .launches = 2 * held.tensors};
    if (mesh_.shard != Shard::kNone) ++sums.messages;  // For the norm.
    if (mesh_.shard == Shard::kOptimizer) {
      sums = {sums.bytes + others_ * held.shared(), sums.messages + held.shared_tensors};
      gathers = {others_ * narrowing() * held.shared(), held.shared_tensors};
      effort += {.bytes = 4 * held.shared() / mesh_.data, .launches = 2 * held.shared_tensors};
    }
    if (in_order_) sums.bytes = others_ * held.whole_trained;  // Only to gather the totals.
    sums.bytes *= sums_narrowing_;
    if (sync_) sums = {sync_->sent * own, sync_->exchanges};
    // Compressing reads and writes the gradient a few more times, and only once backward is over.
    if (sync_ && !steps_apart_ && mesh_.data > 1)
      effort += {.bytes = 8 * own, .launches = 4 * held.tensors};
    const Traffic ties = {held.tied * own / std::max(held.trained(), 1.0),
                          held.tied > 0 ? 2.0 : 1.0};
    const bool gathers_ahead = rounds_ == 1 && mesh_.pipeline == 1;
    return {pace.Seconds(effort) + over_data_.SecondsBeside(sums, sync_ ? 0 : round_seconds / 2) +
                over_data_.SecondsBeside(gathers, gathers_ahead ? round_seconds / 4 : 0) +
                over_stages_.Seconds(ties) + over_tensor_.Seconds({0, 1}),
            sums.bytes + gathers.bytes + ties.bytes};
  }

  double MemoryOf(int stage, const Holdings& held) const {
    double saved = 0;
    double remade = 0;
    double largest_block = 0;
    for (size_t block = 0; block < by_block_.size(); ++block) {
      if (StageOf(block) != stage) continue;
      const BlockProfile& profile = profile_.blocks[block];
      saved += IsRecomputed(block) ? profile.output_bytes : profile.saved_bytes;
      if (IsRecomputed(block)) remade = std::max(remade, profile.saved_bytes);
      largest_block = std::max(largest_block, by_block_[block].shared());
    }
    const double own = held.trained() - others_ * held.shared_trained;
    double lasting = (1 + slots_) * own + held.whole_frozen + held.shared_frozen / mesh_.data;
    double activations =
        std::min<double>(rounds_, mesh_.pipeline - stage) * saved + remade + profile_.passing_bytes;
    if (sync_) lasting += sync_->held * own;
    const double gradients = mesh_.shard == Shard::kAll || rounds_ == 1 ? own : held.trained();
    if (mesh_.shard == Shard::kAll) {
      activations += (1 + narrowing()) * largest_block;
    } else if (mesh_.shard == Shard::kOptimizer) {
      (rounds_ > 1 || mesh_.pipeline > 1 ? lasting : activations) += narrowing() * held.shared();
    } else if (bf16_) {
      activations += narrowing() * (held.trained() + held.whole_frozen);
    }
    // In a lone pass, gradients take the room that activations leave.
    const bool take_turns = rounds_ == 1 && mesh_.pipeline == 1 && !in_order_;
    return lasting + (take_turns ? std::max(gradients, activations) : gradients + activations);
  }

  const proto::Machine& machine_;
  Parallelism mesh_;
  bool bf16_;
  bool in_order_;  // Whether gradients are scattered in every round, to be added in order.
  double sums_narrowing_;
  std::optional<SyncProfile> sync_;  // Unless it is allreduce.
  bool steps_apart_;
  double slots_;   // Of the optimizer.
  double others_;  // The share of the other replicas.
  const std::vector<TensorProfile>& tensors_;
  const ModelProfile& profile_;
  double rounds_;  // The most micro-batches of a replica.
  Wire over_tensor_;
  Wire over_data_;
  Wire over_stages_;
  std::vector<Holdings> by_block_;
};

}  // namespace

Layout Estimate(Profiler& profiler, const Recipe& recipe, int64_t batch,
                const proto::Machine& machine, const Parallelism& mesh,
                std::optional<int64_t> micro_batch) {
  Layout layout = Estimator(profiler, recipe, batch, machine, mesh, micro_batch).Run();
  layout.micro_batch = micro_batch;
  return layout;
}

}  // namespace lockstep
