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
#include "scheduler/coordinator/member.h"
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
  bool is_elastic = false;  // Whether workers may come and go. Otherwise a lost one ends the job.
  std::string newcomers_work;  // The same as the work, but with no plan.
};

// Leads workers through a job. It is a state machine: events come in through its methods, from one
// thread, and commands leave through the outbox. It never blocks, and is not on the step's path.
class Coordinator {
 public:
  enum class Stage : uint8_t {
    kJoining,
    kPlanning,  // The owner calls Prepare or Wait, or first Survey.
    kSurveying,
    kPreparing,
    kReady,  // The owner calls Train, or first Verify.
    kVerifying,
    kTraining,  // The owner may call Pause.
    kTrained,   // The owner reads the state that it wants, then calls Complete.
    kHalting,   // A generation is ending. The stage then is kPlanning.
    kWaiting,   // For more workers. So it is when one comes or goes.
    kEnding,    // The outcome is settled; workers are sending their last figures.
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

  // Those that have joined, and are ready for a generation.
  Roster Muster() const;
  // Has the workers measure themselves, in a generation of its own. The stage then is kPlanning
  // again.
  void Survey(const proto::Command::Survey& survey);
  const std::vector<std::string>& surveys() const { return surveys_; }
  // `work` is a serialized proto::Work for the first `ranks` of the roster, and the rest stand by.
  // Once training is over, only the first `holders` are needed.
  void Prepare(const std::string& work, int ranks, int holders);
  // `lack` says why the roster will not do.
  void Wait(const std::string& lack);
  // Has the workers check a checkpoint's files. The stage then is kReady again.
  void Verify(const std::string& checkpoint);
  const std::string& damage() const { return damage_; }  // Empty if they found none.
  void Train(const proto::Command::Train& start);
  // Whether workers have become ready since the last call, or the last Prepare.
  bool TakeNewcomers() { return std::exchange(has_newcomers_, false); }
  // Ends the generation after a step that all agree on.
  void Pause();
  // The slots of the workers that have been given up since the last call, but for guests'.
  std::vector<int> TakeVacancies() { return std::exchange(vacancies_, {}); }
  // The last step whose checkpoint a worker of a halted generation had begun.
  int64_t saved_step() const { return saved_step_; }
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
  bool is_stopping() const { return stop_.has_value(); }

  Stage stage() const { return stage_; }
  const JobStatus& status() const { return status_; }
  const Outcome& outcome() const { return outcome_; }  // Once the stage is kOver.

 private:
  using Evidence = Incident::Evidence;
  // A worker that is gone, while its launcher may yet say how.
  struct Loss {
    Incident incident;
    Duration due{};
    bool is_cause = false;
  };
  // One that has yet to finish a step.
  struct Replan {
    Duration noticed{};
    std::string reason;
  };

  // joining.cc
  void Admit(ConnectionId from, proto::Report::Hello hello);
  std::string WhyNotAdmitted(const proto::Report::Hello& hello) const;
  void Dismiss(ConnectionId connection, const std::string& refusal);
  void Warm(Member& newcomer);
  void HearNewcomer(Member& newcomer, const proto::Report& report);
  void LetLeave(Member& guest);
  void DismissLeavers(int first_rank);
  void AwaitWorkers(Duration now);
  std::string WhoHasJoined() const;
  void Seat();
  Roster Enlist(int ranks);
  void ListStandby();

  // coordinator.cc
  void StartGeneration(Stage stage, const std::string& work, int ranks,
                       const proto::Command::Survey* survey);
  void SendWork(const std::string& work, const std::vector<Member*>& to);
  void SendPlace(Member& member, proto::Command::Prepare place);
  void Handle(Member& member, const proto::Report& report);
  void Absorb(Member& member, const proto::Report::Heartbeat& heartbeat);
  void ReceiveState(const Member& member, const std::string& bytes);
  void Enter(Stage stage, bool with_spares);
  bool AllHaveFinished(Member& member, Stage stage);
  std::shared_ptr<proto::Command> NewCommand() const;
  std::vector<Member*> Crew(bool with_spares);
  void Broadcast(const std::shared_ptr<const proto::Command>& command, bool with_spares = false);

  // recovering.cc
  void CheckSilence(Duration now);
  void HearFailure(Member& member, const proto::Report::Failed& failed);
  void Evict(const Member& member, const std::string& what, const std::string& detail);
  void Lose(Incident incident);
  void Remove(int slot);
  void Outlive(const Incident& incident, int rank);
  void Explain(Incident incident);
  void Bury(const Incident& incident, bool is_cause);
  void AddCause(const Incident& incident);
  void Halt();
  void HearHalted(Member& member, const proto::Report::Halted& halted);
  void FinishHalting();
  bool EvictSuspects(const Incident& complaint);
  void Announce(const std::string& outlook);

  // ending.cc
  void Blame(Incident fault);
  void BroadcastStop(bool is_pause);
  void End(Outcome outcome);
  void Conclude();
  std::string Moment() const;

  CoordinatorOptions options_;
  Clock true_clock_;
  AwakeClock clock_;
  Outbox& outbox_;
  JobObserver& observer_;

  Stage stage_ = Stage::kJoining;
  Duration deadline_;  // For joining, for better evidence of a fault, or for ending.
  int64_t generation_ = 0;
  std::optional<Rendezvous> rendezvous_;
  Duration next_reminder_;             // That workers are late.
  std::map<int, Member> members_;      // By slot.
  std::map<ConnectionId, int> slots_;  // Of the members.
  int next_guest_;                     // The slot that it gets.
  int ranks_;                          // Of this generation, without the spare workers.
  int unfinished_ = 0;                // Members that owe an answer. While joining: those that have.
  std::vector<std::string> surveys_;  // By rank.
  std::map<int, std::string> profiles_;
  std::set<std::string> warnings_;
  std::string damage_;
  std::vector<std::pair<int, proto::Report::Saved>> saved_;
  int holders_ = 1;
  int read_from_ = 0;
  std::span<std::byte> unread_;

  bool recovers_ = false;  // From the first Prepare on, if the job is elastic.
  bool has_newcomers_ = false;
  int64_t kept_generation_ = 0;  // The last that was told to train.
  int64_t reported_step_ = 0;    // The last that the observer has the metrics of.
  int64_t saved_step_ = 0;
  Stage halted_from_ = Stage::kTraining;
  std::optional<Incident>
      trouble_;  // The best evidence of what ends this generation, if it is that.
  int64_t troubled_step_ = 0;
  int troubles_at_step_ = 0;
  std::vector<Loss> losses_;
  std::set<std::pair<int, int>> buried_;  // Slots and pids.
  std::vector<int> vacancies_;
  std::vector<Incident> causes_;  // Of the next generation, and not yet told.
  std::optional<Duration> noticed_;
  std::optional<Replan> replan_;
  std::optional<Duration> waiting_since_;
  std::string lack_;
  std::string last_loss_;

  std::optional<Incident> fault_;  // One that ends the job.
  std::optional<Outcome> stop_;    // What a stop that was asked for will come to.
  bool is_terminating_ = false;    // By a signal other than the warning.
  std::optional<Duration> stop_deadline_;
  JobStatus status_;
  Outcome outcome_;
};

}  // namespace lockstep
