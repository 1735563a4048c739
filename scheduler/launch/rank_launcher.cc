#include <thread>
#include <utility>

#include "comm/transports.h"
#include "kernels/base/number_text.h"
#include "kernels/devices.h"
#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/host/environment.h"
#include "scheduler/host/local_layout.h"
#include "scheduler/job/job_rules.h"
#include "scheduler/launch/contact.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/launch/rank_workers.h"
#include "scheduler/report/run_paths.h"

namespace lockstep {
namespace {

constexpr Duration kWaitToTellOfRefusal = std::chrono::seconds(5);
constexpr Duration kWaitForTransports = std::chrono::minutes(1);
constexpr Duration kLookInterval = std::chrono::milliseconds(10);

class RankLauncher final : public Launcher {
 public:
  RankLauncher(const LoadedJob& loaded, Rank rank, std::string build)
      : loaded_(loaded),
        job_(loaded.job),
        rank_(std::move(rank)),
        build_(std::move(build)),
        credentials_(
            CredentialsFor(loaded, rank_.coordinator ? TokenInEnvironment() : RandomToken())),
        listen_(WhereToListen()) {
    PrepareRank(job_);
  }

  Staffing Staff() override {
    // Not before now, so that the other ranks can be told if this host lacks it.
    if (job_.cluster().has_interface() && !rank_.coordinator)
      listen_ = {AddressOfInterface(job_.cluster().interface())};
    Staffing staffing = {
        .workers = rank_.workers(),
        .description = absl::StrCat(Counted(rank_.workers(), "worker"), " from ", rank_.launcher)};
    staffing.grace_seconds = NumberInEnvironment("LOCKSTEP_GRACE").value_or(0);
    staffing.min_workers = rank_.workers();
    staffing.is_elastic = rank_.launcher != "mpirun";
    NoteWhatIsOverridden(staffing);
    ChooseEquipment(staffing);
    staffing.join_advice = rank_.coordinator
                               ? absl::StrCat(". Check that they have started, and can reach ",
                                              ToString(*rank_.coordinator))
                               : absl::StrCat(". Check that their hosts share ", job_.output(),
                                              ", and can reach ", HostName());
    return staffing;
  }

  Reception reception() const override {
    return {listen_,
            rank_.coordinator ? rank_.coordinator->host : AddressesOf(listen_).front().host,
            credentials_};
  }

  // The other ranks would wait for a coordinator that never comes. If this one fails they are
  // usually killed, but after a success nobody ends them.
  void TurnAway(bool is_finished, ControlServer* server) override {
    std::optional<ControlServer> own;
    if (server == nullptr) server = &own.emplace(listen_, credentials_, [] {});
    Publish(server->address().port);
    const auto dismissal = std::make_shared<proto::Command>();
    dismissal->mutable_dismiss()->set_orderly(true);
    const Duration deadline =
        SteadyTime() +
        (is_finished ? DurationOf(job_.cluster().wait_timeout()) : kWaitToTellOfRefusal);
    for (int left = rank_.workers() - rank_.workers_each;
         left > 0 && SteadyTime() < deadline && EventWaiter::StopSignal() == 0;) {
      std::this_thread::sleep_for(kLookInterval);
      for (const Incoming& incoming : server->Take()) {
        if (!incoming.report) --left;
        if (incoming.report && incoming.report->has_hello()) server->Send(incoming.from, dismissal);
      }
    }
    contact_.reset();
  }

  void Start(int coordinator_port) override {
    Publish(coordinator_port);
    const std::string host = listen_.host == kEveryAddress ? kLoopback : listen_.host;
    workers_ = StartRankWorkers(rank_, job_, build_, {host, coordinator_port}, credentials_);
  }

  std::vector<proto::News> TakeNews() override {
    if (workers_.children) return workers_.children->TakeNews();
    if (!workers_.own) return {};
    if (const std::optional<WorkerThread::End> end = workers_.own->end(); end && end->error)
      throw Error(*end->error);
    return {};
  }

  bool Vacate(const proto::Vacancy& vacancy) override {
    if (!workers_.children || !workers_.children->Has(vacancy.slot())) return false;
    workers_.children->Vacate(vacancy);
    return true;
  }

  void Finish(const Outcome& outcome) override {
    contact_.reset();
    workers_.children.reset();
    const Duration deadline = SteadyTime() + kWaitForTransports;
    while (outcome.orderly && workers_.own && !workers_.own->end() && SteadyTime() < deadline)
      std::this_thread::sleep_for(kLookInterval);
  }

 private:
  Endpoint WhereToListen() const {
    if (rank_.coordinator) {
      // Its own name may not resolve yet, or only to loopback.
      const std::string host =
          rank_.coordinator->host == "localhost" ? kLoopback : rank_.coordinator->host;
      return {IsLoopback(host) ? host : kEveryAddress, rank_.coordinator->port};
    }
    return {rank_.all_on_one_host ? kLoopback : kEveryAddress};
  }

  void Publish(int port) {
    if (rank_.coordinator || rank_.count == 1) return;
    contact_.emplace(RunPaths{job_.output()}.contact(rank_.launch_id),
                     Contact{credentials_.token, AddressesOf({listen_.host, port})});
  }

  void NoteWhatIsOverridden(Staffing& staffing) const {
    const std::string started =
        absl::StrCat(rank_.launcher, " makes ", Counted(rank_.workers(), "worker"));
    CheckLayout(loaded_, rank_.workers(), started);
    if (job_.cluster().has_workers() && job_.cluster().workers() != rank_.workers())
      staffing.notes.push_back(
          absl::StrCat(started, ", which overrides cluster.workers: ", job_.cluster().workers()));
    if (!job_.cluster().hosts().empty())
      staffing.notes.push_back(started + ", so cluster.hosts is not used");
  }

  void ChooseEquipment(Staffing& staffing) const {
    LoadedJob counted = loaded_;
    counted.job.mutable_cluster()->set_workers(rank_.workers());
    const bool is_automatic = job_.cluster().backend() == "auto";
    bool has_mpi = rank_.under_open_mpi;
    try {
      if (has_mpi && is_automatic) CheckTransport("mpi");
    } catch (const Error& error) {
      has_mpi = false;
      staffing.notes.push_back(absl::StrCat("MPI is not used, since ", error.what()));
    }
    // Only when the workers have joined will it show whether each has a GPU of its own.
    const auto one_for_each = [this] {
      DeviceInventory found = FindGpus(job_.cluster().device());
      if (!found.devices.empty()) found.devices.resize(rank_.workers());
      return found;
    };
    const Hardware hardware = ChooseHardware(counted, one_for_each, has_mpi);
    RequireTransport(loaded_, hardware.transport, rank_.workers());
    staffing.equipment = {hardware.device, hardware.transport};
    staffing.crew = CrewFor(hardware, rank_.workers());
    if (is_automatic) staffing.equipment.transport_for_shared_gpus = has_mpi ? "mpi" : "shm";
    if (hardware.gpus > 0)
      absl::StrAppend(&staffing.description, ", on GPUs (", hardware.description, ")");
    staffing.warning = hardware.warning;
  }

  const LoadedJob& loaded_;
  const proto::Job& job_;
  const Rank rank_;
  const std::string build_;
  const Credentials credentials_;
  Endpoint listen_;
  std::optional<PublishedContact> contact_;
  RankWorkers workers_;
};

}  // namespace

std::unique_ptr<Launcher> LeadRanks(const LoadedJob& loaded, const Rank& rank,
                                    const std::string& build) {
  return std::make_unique<RankLauncher>(loaded, rank, build);
}

}  // namespace lockstep
