#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/coordinator/job_status.h"
#include "scheduler/coordinator/outcome.h"
#include "scheduler/coordinator/rendezvous.h"
#include "scheduler/coordinator/seating.h"
#include "scheduler/rpc/channel.h"

namespace lockstep {

struct CoordinatorOptions {
  std::string address;
  ProcessIdentity launch;
  std::string work;  // A serialized proto::Work. If it is given, the job needs no owner to start.
  int64_t steps = 1;
  int64_t step = 0;  // Where an earlier launch left the run, and its last evaluation.
  std::optional<proto::EvalMetrics> eval;
  int workers = 1;
  std::string build;  // Each worker's must be the same.
  Equipment equipment;
  Duration failure_timeout = std::chrono::seconds(10);
  Duration join_timeout = std::chrono::minutes(1);
  std::string join_advice;  // What to check if workers never join.
  Duration grace{};  // From SIGTERM to SIGKILL. Most of it may go on reaching an agreed step.
};

// Leads workers through a job. It is a state machine: events come in through its methods, from one
// thread, and commands leave through the outbox. It never blocks, and is not on the step's path.
class Coordinator {
 public:
  enum class Stage : uint8_t {
    kJoining,
    kPlanning,  // The owner calls Prepare, or first Survey.
    kSurveying,
    kPreparing,
    kReady,  // The owner calls Train, or first Verify.
    kVerifying,
    kTraining,
    kTrained,  // The owner reads the state that it wants, then calls Complete.
    kEnding,   // The outcome is settled; workers are sending their last figures.
    kOver,
  };

  Coordinator(CoordinatorOptions options, Clock clock, Outbox& outbox, JobObserver& observer);

  void OnReport(ConnectionId from, const proto::Report& report);
  void OnDisconnect(ConnectionId from);
  // From a launcher. `last_words` are the worker's own on why, if it had any.
  void OnExit(const proto::WorkerExit& exit, const std::string& last_words = "");
  // Checks deadlines. Call it at least once every tick_interval().
  void Tick();
  Duration tick_interval() const;

  // By rank, once all have joined.
  const std::vector<proto::Report::Hello>& hellos() const { return hellos_; }
  const std::vector<proto::Command::Prepare>& places() const { return places_; }
  // Has the workers measure themselves, in a generation of its own. The stage then is kPlanning
  // again.
  void Survey(const proto::Command::Survey& survey);
  const std::vector<std::string>& surveys() const { return surveys_; }
  // `work` is a serialized proto::Work. Once training is over, only the first `holders` ranks are
  // needed.
  void Prepare(const std::string& work, int holders);
  // Has the workers check a checkpoint's files. The stage then is kReady again.
  void Verify(const std::string& checkpoint);
  const std::string& damage() const { return damage_; }  // Empty if they found none.
  void Train(const proto::Command::Train& start);
  // What ranks have said of their shards of checkpoints since the last call.
  std::vector<std::pair<int, proto::Report::Saved>> TakeSaved() {
    return std::exchange(saved_, {});
  }

  // By rank, once the stage has been kTrained: serialized proto::Profiles, if the work asked for
  // them.
  const std::map<int, std::string>& profiles() const { return profiles_; }

  // Starts filling `to` from byte `offset` of a rank's shard of a state tensor. `to` must stay
  // valid for as long as reading() is true. If the stage is still kTrained after that, it has been
  // filled.
  void ReadState(int rank, const std::string& name, int64_t offset, std::span<std::byte> to);
  bool reading() const { return stage_ == Stage::kTrained && !unread_.empty(); }

  // These settle the outcome.
  void Complete();
  void Fail(const Error& error);
  // Has the workers agree on a last step, if they are training. `cause` completes "stopped by", and
  // `signal` is 0 for a request that is none. The first cause stays. It waits for that step and its
  // checkpoint however long they take, unless a signal has set the grace running.
  void Stop(int signal, const std::string& cause);
  // After that: no longer waits for the step.
  void StopNow();

  Stage stage() const { return stage_; }
  const JobStatus& status() const { return status_; }
  const Outcome& outcome() const { return outcome_; }  // Once the stage is kOver.

 private:
  struct Member {
    std::optional<ConnectionId> connection;  // Set from joining until it is gone.
    bool joined = false;
    Stage finished = Stage::kJoining;  // The last stage whose end it has reported.
    Duration last_heard{};
  };

  // When a worker dies its peers fail too, and may be heard first. So the weaker kinds of evidence
  // wait a moment for a stronger one.
  enum class Evidence : uint8_t { kReported, kDisconnected, kConclusive };
  struct Fault {
    int rank = 0;
    Evidence evidence = Evidence::kConclusive;
    std::string what;  // Completes "worker 1 ...".
    std::string detail;
    ErrorKind kind = ErrorKind::kFailed;
  };

  void Admit(ConnectionId from, const proto::Report::Hello& hello);
  void Refuse(ConnectionId connection, const std::string& why);
  void AwaitWorkers(Duration now);
  std::string WhoHasJoined() const;
  void Seat();
  void StartGeneration(Stage stage, const std::string& work, const proto::Command::Survey* survey);
  void Handle(int rank, const proto::Report& report);
  void Absorb(int rank, const proto::Report::Heartbeat& heartbeat);
  void ReceiveState(int rank, const std::string& bytes);
  bool AllHaveFinished(int rank, Stage stage);

  void Lose(Fault fault);
  void Blame(Fault fault);
  void CheckSilence(Duration now);
  void BroadcastStop();
  void End(Outcome outcome);
  void Conclude();
  std::string Moment() const;

  std::shared_ptr<proto::Command> NewCommand() const;
  void Broadcast(const std::shared_ptr<const proto::Command>& command);

  CoordinatorOptions options_;
  AwakeClock clock_;
  Outbox& outbox_;
  JobObserver& observer_;

  Stage stage_ = Stage::kJoining;
  Duration deadline_;  // For joining, for better evidence of a fault, or for ending.
  int64_t generation_ = 0;
  std::optional<Rendezvous> rendezvous_;
  std::vector<proto::Report::Hello> hellos_;     // By rank.
  Duration next_reminder_;                       // That workers are late.
  std::vector<Member> members_;                  // By rank.
  std::map<ConnectionId, int> ranks_;            // Of the members that are not gone.
  int unfinished_;                               // Members that have yet to finish this stage.
  std::vector<proto::Command::Prepare> places_;  // By rank.
  std::vector<std::string> surveys_;             // By rank.
  std::map<int, std::string> profiles_;
  std::set<std::string> warnings_;
  std::string damage_;
  std::vector<std::pair<int, proto::Report::Saved>> saved_;
  int holders_ = 1;
  int read_from_ = 0;
  std::span<std::byte> unread_;

  std::optional<Fault> fault_;
  std::optional<Outcome> stop_;  // What a stop that was asked for will come to.
  bool is_terminating_ = false;  // By a signal other than the warning.
  std::optional<Duration> stop_deadline_;
  JobStatus status_;
  Outcome outcome_;
};

}  // namespace lockstep
