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
#include "scheduler/report/run_paths.h"

namespace lockstep {
namespace {

constexpr Duration kLetRankZeroSpeak = std::chrono::seconds(3);
constexpr Duration kLongestTry = std::chrono::seconds(5);
constexpr Duration kQuietWait = std::chrono::seconds(30);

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
      return ExitCodeOf(error.kind());
    }
  }

 private:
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
    const Endpoint coordinator = FindCoordinator(loaded.job, waiter, credentials.token);
    const RankWorkers workers =
        StartRankWorkers(rank_, loaded.job, request_.build, coordinator, credentials);
    if (workers.children) return Tend(*workers.children, waiter, coordinator, credentials);
    const WorkerThread::End end = workers.own->Await(waiter);
    if (end.error) throw Error(*end.error);
    // To mpirun, a rank that has not left MPI in order has failed.
    if (!end.orderly && rank_.under_open_mpi) {
      const Duration deadline = SteadyTime() + kLetRankZeroSpeak;
      while (EventWaiter::StopSignal() == 0 && SteadyTime() < deadline)
        waiter.Wait(deadline - SteadyTime());
    }
    return 0;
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

  // Passes signals down to the workers, and their deaths up to the coordinator.
  static int Tend(HostWorkers& workers, const EventWaiter& waiter, const Endpoint& coordinator,
                  const Credentials& credentials) {
    int code = 0;
    for (bool was_signalled = false;; waiter.Wait(std::chrono::minutes(1))) {
      const int signal = EventWaiter::StopSignal();
      if (signal != 0 && !std::exchange(was_signalled, true)) workers.Signal(signal);
      for (const proto::News& news : workers.TakeNews()) {
        if (news.exit().how() == ToString(ExitStatus())) continue;
        code = std::max(news.exit().code(), 1);
        proto::Report report;
        *report.mutable_exit() = news.exit();
        const auto channel = DialCoordinator(coordinator, credentials, std::chrono::seconds(5));
        channel->Write(report);
        channel->HangUp();
        for (proto::Command ignored; channel->Read(ignored);) {
        }
      }
      if (workers.all_have_ended()) return code;
    }
  }

  const LaunchRequest& request_;
  const Rank& rank_;
};

}  // namespace

int Follow(const LaunchRequest& request, const Rank& rank) { return Follower(request, rank).Run(); }

}  // namespace lockstep
