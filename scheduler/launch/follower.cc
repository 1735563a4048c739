#include "scheduler/launch/follower.h"

#include <algorithm>
#include <iostream>
#include <thread>
#include <utility>

#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/host/environment.h"
#include "scheduler/launch/contact.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/launch/rank_workers.h"
#include "scheduler/report/run_state.h"

namespace lockstep {
namespace {

constexpr Duration kLetRankZeroSpeak = std::chrono::seconds(3);
constexpr Duration kLongestTry = std::chrono::seconds(5);
constexpr Duration kQuietWait = std::chrono::seconds(30);
constexpr Duration kWaitForLastStatus = std::chrono::seconds(5);

class Follower {
 public:
  Follower(const LaunchRequest& request, const Rank& rank) : request_(request), rank_(rank) {}

  int Run() {
    try {
      return Work();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kAborted) return 128 + EventWaiter::StopSignal();
      // All ranks lose a coordinator together, and the last is the least likely to have died with
      // it. Those of one host share its other faults.
      const bool is_shared = error.kind() == ErrorKind::kFailed && rank_.index + 1 < rank_.count;
      if (!is_shared) Say(error.what(), error.kind() == ErrorKind::kFailed);
      return ExitCodeOf(is_pod() && error.kind() == ErrorKind::kFailed ? ErrorKind::kTimedOut
                                                                       : error.kind());
    }
  }

 private:
  // Kubernetes starts a pod again only if it fails, and the job's next launch will need them all.
  bool is_pod() const { return rank_.launcher == "Kubernetes"; }

  void Say(std::string_view message, bool even_beside_others = false) const {
    if (rank_.local_index == 0 || even_beside_others)
      std::cerr << absl::StrCat("trainctl: rank ", rank_.index, " on ", HostName(), ": ", message,
                                "\n");
  }

  LoadedJob Load() const {
    try {
      return LoadJob(request_.job_file, request_.overrides);
    } catch (const Error&) {
      // If the fault is in the job and not in this host, the launcher ends this rank meanwhile.
      std::this_thread::sleep_for(kLetRankZeroSpeak);
      throw;
    }
  }

  int Work() {
    const LoadedJob loaded = Load();
    PrepareRank(loaded.job);
    Credentials credentials = CredentialsFor(loaded, rank_.coordinator ? TokenInEnvironment() : "");
    const EventWaiter waiter;
    Endpoint coordinator;
    try {
      coordinator = FindCoordinator(loaded.job, waiter, credentials.token);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kTimedOut && is_pod() && HasEndedWell(loaded.job)) return 0;
      throw;
    }
    const RankWorkers workers =
        StartRankWorkers(rank_, loaded.job, request_.build, coordinator, credentials);
    if (workers.children) {
      return Tend(*workers.children, loaded.job, waiter, coordinator, credentials);
    }
    const WorkerThread::End end = workers.own->Await(waiter);
    if (end.error) throw Error(*end.error);
    // To mpirun, a rank that has not left MPI in order has failed. Nor may it leave at SIGTERM:
    // any exit cuts short mpirun's pause before it kills the rest.
    if (!end.orderly && rank_.under_open_mpi) std::this_thread::sleep_for(kLetRankZeroSpeak);
    return is_pod() ? end.exit_code : 0;
  }

  static bool HasEndedWell(const proto::Job& job) {
    return ReadStatus({job.output()}).value_or(JobStatus()).exit_code == 0;
  }

  // Rank 0 may still be checking the job, and its name may not resolve yet.
  Endpoint FindCoordinator(const proto::Job& job, const EventWaiter& waiter,
                           std::string& token) const {
    const Duration start = SteadyTime();
    const Duration limit = DurationOf(job.cluster().wait_timeout());
    for (bool has_said = false;;) {
      try {
        const Contact contact =
            rank_.coordinator ? Contact{token, {*rank_.coordinator}} : ContactIn(job);
        Endpoint found = FindRoute(contact.addresses, std::min(limit, kLongestTry)).remote;
        token = contact.token;
        return found;
      } catch (const Error& error) {
        const Duration waited = SteadyTime() - start;
        if (waited >= limit) {
          throw Error(ErrorKind::kTimedOut,
                      absl::StrCat("gave up waiting for the coordinator after ", SecondsOf(limit),
                                   " s (cluster.wait_timeout): ", error.what()));
        }
        if (waited >= kQuietWait && !std::exchange(has_said, true))
          Say(absl::StrCat("still waiting for the coordinator: ", error.what()));
        waiter.Wait(std::clamp<Duration>(waited / 10, std::chrono::milliseconds(10),
                                         std::chrono::seconds(1)));
      }
      if (EventWaiter::StopSignal() != 0) throw Error(ErrorKind::kAborted, "stopped");
    }
  }

  Contact ContactIn(const proto::Job& job) const {
    if (std::optional<Contact> contact =
            ReadContact(RunPaths{job.output()}.contact(rank_.launch_id)))
      return *std::move(contact);
    throw Failure("rank 0 has left no address in ", job.output(),
                  ", which must be on storage that all hosts share");
  }

  // Passes signals down to the workers, and their deaths up to the coordinator. It replaces those
  // that are killed, since no other launcher can.
  int Tend(HostWorkers& workers, const proto::Job& job, const EventWaiter& waiter,
           const Endpoint& coordinator, const Credentials& credentials) const {
    int code = 0;
    int restarts_left = job.cluster().max_restarts();
    for (bool was_signalled = false;; waiter.Wait(std::chrono::minutes(1))) {
      const int signal = EventWaiter::StopSignal();
      if (signal != 0 && !std::exchange(was_signalled, true)) workers.Signal(signal);
      for (const proto::News& news : workers.TakeNews()) {
        const proto::WorkerExit& exit = news.exit();
        if (exit.how() == ToString(ExitStatus())) continue;
        Tell(exit, coordinator, credentials);
        if (exit.code() != 0 || was_signalled || restarts_left-- <= 0) {
          code = std::max({code, exit.code(), 1});
          continue;
        }
        proto::Vacancy vacancy;
        vacancy.set_slot(exit.slot());
        vacancy.set_is_filled(true);
        workers.Vacate(vacancy);
        EventWaiter::Wake();
      }
      if (workers.all_have_ended()) return is_pod() ? CodeOfPod(job, waiter) : code;
    }
  }

  static void Tell(const proto::WorkerExit& exit, const Endpoint& coordinator,
                   const Credentials& credentials) {
    proto::Report report;
    *report.mutable_exit() = exit;
    const auto channel = DialCoordinator(coordinator, credentials, std::chrono::seconds(5));
    channel->Write(report);
    channel->HangUp();
    for (proto::Command ignored; channel->Read(ignored);) {
    }
  }

  // The job's own, which its status has a moment after its workers are dismissed.
  static int CodeOfPod(const proto::Job& job, const EventWaiter& waiter) {
    for (const Duration start = SteadyTime(); SteadyTime() - start < kWaitForLastStatus;
         waiter.Wait(std::chrono::milliseconds(50))) {
      if (const auto code = ReadStatus({job.output()}).value_or(JobStatus()).exit_code)
        return *code;
    }
    return ExitCodeOf(ErrorKind::kTimedOut);
  }

  const LaunchRequest& request_;
  const Rank& rank_;
};

}  // namespace

int Follow(const LaunchRequest& request, const Rank& rank) { return Follower(request, rank).Run(); }

}  // namespace lockstep
