#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proto/daemon.pb.h"
#include "scheduler/coordinator/outcome.h"
#include "scheduler/coordinator/seating.h"
#include "scheduler/job/job_file.h"
#include "scheduler/launch/hardware.h"
#include "scheduler/launch/rank.h"
#include "scheduler/planner/survey.h"
#include "scheduler/rpc/server.h"

namespace lockstep {

// The workers that a job will have.
struct Staffing {
  int workers = 1;
  Equipment equipment;
  Crew crew;                // As far as it is known before it joins.
  std::string description;  // Such as "2 workers on 2 hosts".
  std::vector<std::string> notes;
  std::optional<std::string> warning;
  std::string join_advice;  // As CoordinatorOptions has it.
  int grace_seconds = 0;    // From SIGTERM to SIGKILL, where that is known.
  int min_workers = 1;      // Unless the job says.
  bool is_elastic = true;   // As CoordinatorOptions has it.
};

// Where the coordinator listens, and for whom.
struct Reception {
  Endpoint listen;
  std::string known_as;  // The host to give for it, which `listen` may not say.
  Credentials credentials;
};

// Gets a job's workers started, and says when they end. Everything else is the same for all
// launchers.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Called first. Throws kBadInput if the job asks for what is not there.
  virtual Staffing Staff() = 0;
  virtual Reception reception() const = 0;

  // Called in place of all the rest, if the job is refused or has already finished. The server is
  // the one at the reception, if that has been opened.
  virtual void TurnAway(bool /*is_finished*/, ControlServer* /*server*/) {}

  virtual void Start(int coordinator_port) = 0;
  // What has happened since the last call. EventWaiter wakes when there is some. Throws to fail the
  // job.
  virtual std::vector<proto::News> TakeNews() = 0;
  // Returns whether the slot is one that it can see to.
  virtual bool Vacate(const proto::Vacancy& vacancy) = 0;
  // No worker that it started is left on return.
  virtual void Finish(const Outcome& outcome) = 0;

  // A line on where a worker runs, if its host's name may not be enough.
  virtual std::string WhereIs(int /*slot*/) const { return ""; }
};

// Starts workers as children of this process.
std::unique_ptr<Launcher> LaunchLocally(const LoadedJob& loaded);
// Asks the daemons of cluster.hosts to.
std::unique_ptr<Launcher> LaunchOnDaemons(const LoadedJob& loaded, const std::string& build);
// For rank 0 of processes that have all been started already.
std::unique_ptr<Launcher> LeadRanks(const LoadedJob& loaded, const Rank& rank,
                                    const std::string& build);

// What launchers have in common.

// With the job's certificates, if it has some. Throws kBadInput.
Credentials CredentialsFor(const LoadedJob& loaded, std::string token);
// Those at which a server that listens there may be reached.
std::vector<Endpoint> AddressesOf(const Endpoint& listening);
// For a worker with a coordinator on another host.
proto::Seat SeatFor(const proto::Job& job, int slot);
proto::Order OrderFor(const proto::Job& job, const proto::Seat& first, int workers,
                      const Endpoint& coordinator, const std::string& token);
// Throws kBadInput, at the key to change, unless that many workers can use the transport from here.
void RequireTransport(const LoadedJob& loaded, const std::string& transport, int workers);
// With all its workers on one host, until more is known.
Crew CrewFor(const Hardware& hardware, int workers);
// "2 workers over nccl, on 2 GPUs (...)"
std::string DescribeGpus(const Hardware& hardware, int workers);

}  // namespace lockstep
