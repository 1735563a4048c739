#include "engine/training/programs.h"

#include <algorithm>
#include <map>

#include "engine/graph/wire.h"
#include "engine/passes/bucket.h"
#include "engine/sync/server_ports.h"
#include "kernels/base/error.h"
#include "kernels/base/rounding.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

// One trip of some samples through a replica's pipeline.
struct Round {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t samples = 0;  // Those that the graph is made for: all replicas', if they share it.
  int64_t first_sample = 0;
  int64_t later_micro_batches = 0;
  bool is_idle = false;
};

Round SharedRound(int64_t batch, int replica, int replicas) {
  const Bounds bounds(batch, replicas);
  return {bounds[replica], bounds[replica + 1], batch};
}

// A replica runs consecutive micro-batches. It idles first, for as long as its peers need it to.
std::vector<Round> MicroBatchRounds(int64_t batch, int64_t size, int replica,
                                    const Parallelism& mesh) {
  const int64_t count = DivideUp(batch, size);
  const Bounds bounds(count, mesh.data);
  const int64_t own = bounds[replica + 1] - bounds[replica];
  const int64_t least = mesh.shard == Shard::kAll ? bounds[1] : 1;
  const int64_t start = std::min(bounds[replica] * size, batch);
  std::vector<Round> rounds(std::max<int64_t>(least - own, 0),
                            {.begin = start, .end = start, .samples = size, .is_idle = true});
  for (int64_t i = bounds[replica]; i < bounds[replica + 1]; ++i) {
    const int64_t end = std::min((i + 1) * size, batch);
    rounds.push_back({i * size, end, end - i * size, i * size, count - 1 - i});
  }
  return rounds;
}

// Replicas take turns, so that each round of them all has consecutive micro-batches. Those that
// have none left idle in the last.
std::vector<Round> RoundsInTurn(int64_t batch, int64_t size, int replica, int replicas) {
  const int64_t count = DivideUp(batch, size);
  std::vector<Round> rounds;
  for (int64_t i = replica; i - replica < count; i += replicas) {
    const int64_t end = std::min((i + 1) * size, batch);
    rounds.push_back(i < count ? Round{i * size, end, end - i * size, i * size, count - 1 - i}
                               : Round{batch, batch, size, 0, 0, /*is_idle=*/true});
  }
  return rounds;
}

// A replica that steps apart from the others cuts its own share.
std::vector<Round> RoundsApart(const SampleRange& share, int64_t size) {
  std::vector<Round> rounds;
  for (int64_t begin = share.begin; begin < share.end; begin += size) {
    const int64_t end = std::min(begin + size, share.end);
    rounds.push_back({begin, end, end - begin, begin, DivideUp(share.end - end, size)});
  }
  return rounds;
}

Training ForOneReplica(Training training) {
  training.mesh.data = 1;
  return training;
}

void CheckSameSums(const StagePasses& a, const StagePasses& b) {
  const auto names = [](const StagePasses& stage) {
    std::set<std::string> all;
    for (Port& sum : SumsAsInputs({&stage.forward.graph, &stage.backward.graph}).inputs)
      all.insert(std::move(sum.name));
    return all;
  };
  if (&a != &b && names(a) != names(b))
    throw BadInput("the model uses other parameters on a smaller batch");
}

class ProgramBuilder {
 public:
  ProgramBuilder(const Training& training, const ProgramsWanted& wanted, proto::Plan& plan)
      : training_(training),
        mesh_(training.mesh),
        first_ranks_only_(wanted.first_ranks_only),
        largest_batch_(wanted.train_batches.empty() ? 0 : std::ranges::max(wanted.train_batches)),
        graphs_(training, largest_batch_),
        alone_(ForOneReplica(training)),
        plan_(plan) {
    if (StepsApart(training.recipe.sync, mesh_.data))
      graphs_apart_.emplace(alone_, MethodAt({}).ShareOf(largest_batch_, 0).size());
  }

  bool steps_apart() const { return graphs_apart_.has_value(); }
  bool Compresses() { return MethodAt({}).Hooks().exchange != nullptr; }

  proto::Program Initialize(const Graph& all_state) {
    return ForEachRank(0, [&](const MeshPoint& at, proto::Schedule& schedule) {
      schedule.add_calls()->set_graph(Intern({Kind::kInitialize, at.stage, at.part},
                                             [&] { return graphs_.Initialize(all_state, at); }));
    });
  }

  proto::Program Train(int64_t batch, bool is_compressed) {
    return ForEachRank(batch, [&](const MeshPoint& at, proto::Schedule& schedule) {
      AddStep(batch, is_compressed, at, schedule);
    });
  }

  proto::Program Synchronize() {
    return ForEachRank(0, [&](const MeshPoint& at, proto::Schedule& schedule) {
      schedule.add_calls()->set_graph(Intern({Kind::kSynchronize, at.stage, at.part}, [&] {
        return MethodAt(at).Synchronize(mesh_.ModelGroup());
      }));
    });
  }

  proto::Program Restart() {
    const bool differs = IsAsynchronous(training_.recipe.sync, mesh_.data);
    return ForEachRank(0, [&](const MeshPoint& at, proto::Schedule& schedule) {
      const GraphKey key = {.kind = Kind::kRestart,
                            .stage = at.stage,
                            .part = at.part,
                            .replica = differs ? at.replica : 0};
      schedule.add_calls()->set_graph(
          Intern(key, [&] { return MethodAt(at).Restart(at.replica); }));
    });
  }

  proto::Servers Servers() {
    proto::Servers servers;
    for (const std::string& name : port::Stripes(training_.recipe.optimizer))
      servers.add_state(name);
    for (int replica = 0; replica < (first_ranks_only_ ? 1 : mesh_.data); ++replica) {
      const Graph update = MethodAt({}).Serve(replica);
      servers.set_stripe_bytes(update.type(update.outputs[0].value).bytes());
      *servers.add_update() = ToProto(update);
    }
    return servers;
  }

  proto::Program Evaluate(int64_t batch) {
    return ForEachRank(batch, [&](const MeshPoint& at, proto::Schedule& schedule) {
      AddEvaluation(batch, at, schedule);
    });
  }

 private:
  enum class Kind : uint8_t {
    kInitialize,
    kBegin,
    kForward,
    kBackward,
    kUpdate,
    kEvaluate,
    kTotals,
    kSynchronize,
    kRestart
  };
  struct GraphKey {
    Kind kind = Kind::kInitialize;
    int stage = 0;
    int part = 0;
    int64_t samples = 0;
    bool is_idle = false;
    int64_t updated_batch = 0;   // If it ends with the update.
    bool is_compressed = false;  // That update.
    int replica = 0;

    auto operator<=>(const GraphKey&) const = default;
  };

  const SyncMethod& MethodAt(const MeshPoint& at) {
    std::unique_ptr<SyncMethod>& method = methods_[{at.stage, at.part}];
    if (!method) method = training_.Method(largest_batch_, at);
    return *method;
  }

  int64_t PassSize(int64_t batch) const {
    return std::min(batch, training_.recipe.micro_batch.value_or(batch));
  }

  std::vector<Round> RoundsOf(Phase phase, int64_t batch, int replica) const {
    const Recipe& recipe = training_.recipe;
    if (recipe.reproducible) return RoundsInTurn(batch, PassSize(batch), replica, mesh_.data);
    if (recipe.micro_batch && phase == Phase::kTrain)
      return MicroBatchRounds(batch, PassSize(batch), replica, mesh_);
    return {SharedRound(batch, replica, mesh_.data)};
  }

  proto::Program ForEachRank(
      int64_t batch, const std::function<void(const MeshPoint&, proto::Schedule&)>& fill) const {
    proto::Program program;
    program.set_batch(batch);
    if (training_.recipe.reproducible) program.set_turn(PassSize(batch));
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      const MeshPoint at = mesh_.PointOf(rank);
      proto::Schedule& schedule = *program.add_schedules();
      if (!first_ranks_only_ || (at.replica == 0 && at.part == 0)) fill(at, schedule);
    }
    return program;
  }

  // Parts and programs often turn out to need the very same graph.
  int Intern(const GraphKey& key, const std::function<Graph()>& make) {
    if (const auto known = numbers_.find(key); known != numbers_.end()) return known->second;
    Graph graph = make();
    const auto number = std::ranges::find(made_, graph) - made_.begin();
    if (number == std::ssize(made_)) {
      *plan_.add_graphs() = ToProto(graph);
      made_.push_back(std::move(graph));
    }
    return numbers_[key] = static_cast<int>(number);
  }

  static proto::Call& AddCall(proto::Schedule& schedule, const Round& round, int graph) {
    proto::Call& call = *schedule.add_calls();
    call.set_graph(graph);
    call.set_begin(round.begin);
    call.set_end(round.end);
    call.set_first_sample(round.first_sample);
    call.set_later_micro_batches(round.later_micro_batches);
    return call;
  }

  static void AddTransfers(const StagePass& pass, int from, int to, proto::Call& call) {
    const auto add = [](const Handover& handover, int stage, auto& transfers) {
      for (const auto& [name, value] : handover) {
        proto::Transfer& transfer = *transfers.Add();
        transfer.set_port(name);
        *transfer.mutable_value() = ToProto(value);
        transfer.set_stage(stage);
      }
    };
    add(pass.receives, from, *call.mutable_receives());
    add(pass.sends, to, *call.mutable_sends());
  }

  void AddEvaluation(int64_t batch, const MeshPoint& at, proto::Schedule& schedule) {
    const std::vector<Round> rounds = RoundsOf(Phase::kEvaluate, batch, at.replica);
    if (rounds.size() > 1) throw Failure("a batch of ", batch, " is too large to evaluate at once");
    const Round& round = rounds.front();
    const StagePasses& stage = graphs_.Passes(Phase::kEvaluate, round.samples, at.part)[at.stage];
    const bool is_last = at.stage + 1 == mesh_.pipeline;
    const auto pass = [&] {
      const Graph& whole = stage.forward.graph;
      const Graph graph = round.is_idle ? WithoutSamples(whole) : whole;
      return BucketCollectives(is_last ? Chain(graph, graphs_.Totals(stage)) : graph);
    };
    proto::Call& call =
        AddCall(schedule, round,
                Intern({Kind::kEvaluate, at.stage, at.part, round.samples, round.is_idle}, pass));
    if (!round.is_idle) AddTransfers(stage.forward, at.stage - 1, at.stage + 1, call);
    if (is_last) return;
    AddCall(schedule, round, Intern({Kind::kTotals, at.stage, at.part, round.samples}, [&] {
              return BucketCollectives(graphs_.Totals(stage));
            }));
  }

  // The first stage's last pass goes on into the update, so that gradients travel while it is still
  // running. The other stages have to send first, and then have time to spare.
  void AddStep(int64_t global_batch, bool is_compressed, const MeshPoint& at,
               proto::Schedule& schedule) {
    const SyncMethod& method = MethodAt(at);
    StepGraphs& graphs = graphs_apart_ ? *graphs_apart_ : graphs_;
    const SampleRange share = method.ShareOf(global_batch, at.replica);
    const int64_t batch = share.size();  // All that this replica's update takes in.
    if (batch == 0) return;
    const int64_t size = PassSize(batch);
    const std::vector<Round> rounds =
        graphs_apart_ ? RoundsApart(share, size) : RoundsOf(Phase::kTrain, batch, at.replica);
    const StagePasses& full = graphs.Passes(Phase::kTrain, size, at.part)[at.stage];
    const auto update = [&] {
      return graphs.Update(full, at, DivideUp(batch, size),
                           is_compressed || graphs_apart_ ? method.Hooks() : UpdateHooks());
    };
    const int begin =
        Intern({Kind::kBegin, at.stage, at.part, size}, [&] { return graphs.Begin(full); });
    if (!made_[begin].nodes.empty()) AddCall(schedule, rounds.front(), begin);

    const std::vector<PipelineTurn> turns =
        OneForwardOneBackward(at.stage, mesh_.pipeline, static_cast<int>(rounds.size()));
    for (const PipelineTurn& turn : turns) {
      const Round& round = rounds[turn.round];
      const StagePasses& stage = graphs.Passes(Phase::kTrain, round.samples, at.part)[at.stage];
      const StagePass& pass = turn.backward ? stage.backward : stage.forward;
      const bool updates = at.stage == 0 && &turn == &turns.back();
      const GraphKey key = {turn.backward ? Kind::kBackward : Kind::kForward,
                            at.stage,
                            at.part,
                            round.samples,
                            round.is_idle,
                            updates ? batch : 0,
                            updates && is_compressed};
      proto::Call& call = AddCall(
          schedule, round, Intern(key, [&] {
            CheckSameSums(stage, full);
            Graph graph =
                graphs.Accumulating(round.is_idle ? WithoutSamples(pass.graph) : pass.graph);
            return method.Finish(updates ? WithUpdate(std::move(graph), update()) : graph);
          }));
      call.set_slot(turn.round % (mesh_.pipeline - at.stage));
      const bool turns_back = turn.backward || at.stage + 1 == mesh_.pipeline;
      if (!round.is_idle)
        AddTransfers(pass, at.stage + (turn.backward ? 1 : -1), at.stage + (turns_back ? -1 : 1),
                     call);
    }
    if (at.stage == 0) return;
    AddCall(schedule, rounds.back(),
            Intern({Kind::kUpdate, at.stage, at.part, size, false, batch},
                   [&] { return method.Finish(BucketCollectives(update())); }));
  }

  // Replicas that run different graphs must not order a bucket differently among a pass's
  // collectives.
  Graph WithUpdate(Graph pass, const Graph& update) const {
    const Recipe& recipe = training_.recipe;
    if (recipe.reproducible || (recipe.micro_batch && mesh_.shard == Shard::kAll))
      return Chain(std::move(pass), BucketCollectives(update));
    return BucketCollectives(Chain(std::move(pass), update));
  }

  const Training& training_;
  const Parallelism& mesh_;
  bool first_ranks_only_;
  int64_t largest_batch_;
  StepGraphs graphs_;
  Training alone_;
  std::optional<StepGraphs> graphs_apart_;  // Of `alone_`. They train in the place of the others.
  std::map<std::pair<int, int>, std::unique_ptr<SyncMethod>> methods_;  // By stage and part.
  proto::Plan& plan_;
  std::map<GraphKey, int> numbers_;
  std::vector<Graph> made_;  // As in the plan.
};

}  // namespace

void AddPrograms(const Training& training, const Graph& initialize, const ProgramsWanted& wanted,
                 proto::Plan& plan) {
  ProgramBuilder builder(training, wanted, plan);
  *plan.mutable_initialize() = builder.Initialize(initialize);
  for (int64_t batch : wanted.train_batches) {
    *plan.add_train() = builder.Train(batch, /*is_compressed=*/false);
    if (builder.Compresses()) *plan.add_compressed() = builder.Train(batch, /*is_compressed=*/true);
  }
  if (builder.steps_apart()) {
    *plan.mutable_synchronize() = builder.Synchronize();
    *plan.mutable_restart() = builder.Restart();
  }
  if (IsAsynchronous(training.recipe.sync, training.mesh.data))
    *plan.mutable_servers() = builder.Servers();
  for (int64_t batch : wanted.eval_batches) *plan.add_evaluate() = builder.Evaluate(batch);
}

}  // namespace lockstep
