#include "engine/training/replica.h"

#include <array>
#include <cstddef>
#include <cstring>
#include <map>

#include "engine/graph/wire.h"
#include "engine/passes/localize.h"
#include "engine/passes/ports.h"
#include "engine/runtime/workspace.h"
#include "kernels/base/error.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

struct RandomKey {
  uint64_t seed;
  int64_t step;
  int64_t first_sample;
};

struct FieldPort {
  std::string name;
  size_t index;  // In Batch::fields.
  int64_t sample_bytes;
};

struct LoadedGraph {
  Executable* executable;
  std::vector<FieldPort> fields;
};

// This rank's schedule of a program, and the graphs that it calls.
struct LoadedProgram {
  proto::Schedule schedule;
  std::map<int, LoadedGraph> graphs;
  SampleRange share;
};

std::vector<FieldPort> FieldPortsOf(const Graph& graph) {
  std::vector<FieldPort> fields;
  for (const auto& [name, value] : graph.inputs) {
    if (!name.starts_with(port::kFieldPrefix)) continue;
    TensorType sample = graph.type(value);
    sample.shape[0] = 1;
    fields.push_back({name, std::stoul(name.substr(port::kFieldPrefix.size())), sample.bytes()});
  }
  return fields;
}

}  // namespace

class Replica::Impl {
 public:
  Impl(const proto::Plan& plan, Device& device, Communicator* communicator)
      : communicator_(communicator),
        rank_(communicator != nullptr ? communicator->rank() : 0),
        seed_(plan.seed()),
        workspace_(device) {
    const int ranks = communicator != nullptr ? communicator->size() : 1;
    if (ranks != plan.replicas()) throw Failure("a plan for ", plan.replicas(), " runs on ", ranks);
    for (const proto::StateTensor& state : plan.state()) {
      workspace_.Reserve(state.name(), FromProto(state.type()).bytes());
    }
    // These are always written, though a graph may not read them.
    workspace_.Reserve(port::kKey, sizeof(RandomKey));
    for (const char* scalar :
         {port::kStep, port::kLearningRate, port::kLaterMicroBatches, port::kStopVote}) {
      workspace_.Reserve(scalar, sizeof(float));
    }
    workspace_.Reserve(port::kApplied, sizeof(bool));
    for (const proto::Program& program : plan.train()) Load(Phase::kTrain, program);
    for (const proto::Program& program : plan.evaluate()) Load(Phase::kEvaluate, program);
    Executable& initialize = workspace_.Add(FromProto(plan.initialize()));
    workspace_.Allocate();
    workspace_.Set(port::kKey, RandomKey{seed_, 0, 0});
    workspace_.Set(port::kApplied, true);
    workspace_.Set(port::kStopVote, 0.0F);
    initialize.Run(nullptr);
    for (auto& mirror : results_) mirror = device.Mirror(sizeof(StepResult));
  }

  void StartStep(int64_t step, double learning_rate, const Batch& batch) {
    if (started_ - finished_ == results_.size()) throw Failure("too many steps are open");
    workspace_.Set(port::kStep, static_cast<float>(step));
    workspace_.Set(port::kLearningRate, static_cast<float>(learning_rate));
    Run(Phase::kTrain, step, batch);
    HostMirror& result = *results_[started_++ % results_.size()];
    const auto fetch = [&](const char* port, size_t offset, int64_t bytes) {
      result.Fetch(workspace_.Find(port, 0, bytes), result.bytes().subspan(offset, bytes));
    };
    fetch(port::kMeanLoss, offsetof(StepResult, loss), sizeof(float));
    fetch(port::kGradientNorm, offsetof(StepResult, grad_norm), sizeof(float));
    fetch(port::kApplied, offsetof(StepResult, applied), sizeof(bool));
    fetch(port::kStops, offsetof(StepResult, stops), sizeof(bool));
  }

  StepResult FinishStep() {
    if (started_ == finished_) throw Failure("no step is open");
    HostMirror& mirror = *results_[finished_++ % results_.size()];
    Supervise([&] { mirror.Await(); });
    StepResult result;
    std::memcpy(&result, mirror.bytes().data(), sizeof(result));
    if (!result.applied && started_ == finished_) workspace_.Set(port::kApplied, true);
    return result;
  }

  // Every call that may block on the device goes through this.
  void Supervise(const std::function<void()>& block) {
    if (communicator_ == nullptr) return block();
    communicator_->Supervise(block);
  }

  const LoadedProgram& Find(Phase phase, int64_t batch) const {
    const auto program = programs_.find({phase, batch});
    if (program == programs_.end()) throw Failure("the plan has no program for a batch of ", batch);
    return program->second;
  }

  void Run(Phase phase, int64_t step, const Batch& batch) {
    const LoadedProgram& program = Find(phase, batch.global_size);
    if (batch.range != program.share) throw Failure("a batch holds another replica's samples");
    for (const proto::Call& call : program.schedule.calls()) {
      const LoadedGraph& graph = program.graphs.at(call.graph());
      for (const FieldPort& field : graph.fields) WriteField(field, batch, call);
      workspace_.Set(port::kKey, RandomKey{seed_, step, call.first_sample()});
      workspace_.Set(port::kLaterMicroBatches, static_cast<float>(call.later_micro_batches()));
      sent_bytes_ += graph.executable->Run(communicator_);
    }
  }

  Workspace& workspace() { return workspace_; }
  int64_t sent_bytes() const { return sent_bytes_; }

 private:
  void Load(Phase phase, const proto::Program& program) {
    LoadedProgram& loaded = programs_[{phase, program.batch()}];
    loaded.schedule = program.schedules(rank_);
    const auto& calls = loaded.schedule.calls();
    loaded.share = {calls.begin()->begin(), calls.rbegin()->end()};
    for (const proto::Call& call : calls) {
      if (loaded.graphs.contains(call.graph())) continue;
      const Graph graph = Localize(FromProto(program.graphs(call.graph())), rank_);
      loaded.graphs[call.graph()] = {&workspace_.Add(graph), FieldPortsOf(graph)};
    }
  }

  void WriteField(const FieldPort& field, const Batch& batch, const proto::Call& call) {
    if (field.index >= batch.fields.size() ||
        std::ssize(batch.fields[field.index]) < batch.range.size() * field.sample_bytes) {
      throw Failure("a batch lacks samples of the shape that the plan was made for");
    }
    workspace_.Write(field.name,
                     std::span(batch.fields[field.index])
                         .subspan((call.begin() - batch.range.begin) * field.sample_bytes,
                                  (call.end() - call.begin()) * field.sample_bytes));
  }

  Communicator* communicator_;
  int rank_;
  uint64_t seed_;
  Workspace workspace_;
  std::map<std::pair<Phase, int64_t>, LoadedProgram> programs_;
  int64_t sent_bytes_ = 0;
  std::array<std::unique_ptr<HostMirror>, 2> results_;  // Of the steps that are open.
  size_t started_ = 0;
  size_t finished_ = 0;
};

Replica::Replica(const proto::Plan& plan, Device& device, Communicator* communicator)
    : impl_(std::make_unique<Impl>(plan, device, communicator)) {}

Replica::~Replica() = default;

SampleRange Replica::Share(Phase phase, int64_t batch) const {
  return impl_->Find(phase, batch).share;
}

void Replica::StartStep(int64_t step, double learning_rate, const Batch& batch) {
  // Writing blocks if the device is far behind.
  const auto start = [&] { impl_->StartStep(step, learning_rate, batch); };
  impl_->Supervise(std::cref(start));
}

StepResult Replica::FinishStep() { return impl_->FinishStep(); }

StepResult Replica::Step(int64_t step, double learning_rate, const Batch& batch) {
  StartStep(step, learning_rate, batch);
  return FinishStep();
}

void Replica::VoteToStop() {
  impl_->Supervise([&] { impl_->workspace().Set(port::kStopVote, 1.0F); });
}

EvalSums Replica::Evaluate(const Batch& batch) {
  Workspace& workspace = impl_->workspace();
  EvalSums sums;
  impl_->Supervise([&] {
    impl_->Run(Phase::kEvaluate, 0, batch);
    sums = {workspace.Get<float>(port::kLoss), workspace.Get<float>(port::kCorrect),
            workspace.Get<float>(port::kTargets)};
  });
  return sums;
}

void Replica::ReadState(const std::string& name, int64_t offset, std::span<std::byte> to) {
  impl_->workspace().Read(name, to, offset);
}

void Replica::WriteState(const std::string& name, int64_t offset, std::span<const std::byte> from) {
  impl_->workspace().Write(name, from, offset);
}

int64_t Replica::sent_bytes() const { return impl_->sent_bytes(); }

}  // namespace lockstep
