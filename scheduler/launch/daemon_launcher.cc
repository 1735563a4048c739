#include <algorithm>
#include <future>
#include <mutex>
#include <numeric>
#include <utility>

#include "kernels/base/number_text.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "scheduler/coordinator/awake_clock.h"
#include "scheduler/host/local_layout.h"
#include "scheduler/launch/host_shares.h"
#include "scheduler/launch/launcher.h"
#include "scheduler/rpc/daemon_client.h"

namespace lockstep {
namespace {

constexpr Duration kWaitForKill = std::chrono::seconds(5);

class DaemonLauncher final : public Launcher {
 public:
  DaemonLauncher(const LoadedJob& loaded, std::string build)
      : loaded_(loaded),
        build_(std::move(build)),
        credentials_(CredentialsFor(loaded, RandomToken())) {}

  Staffing Staff() override {
    std::vector<std::future<Site>> visits;
    visits.reserve(loaded_.job.cluster().hosts_size());
    for (int i = 0; i < loaded_.job.cluster().hosts_size(); ++i)
      visits.push_back(std::async(std::launch::async, [this, i] { return Visit(i); }));
    std::vector<proto::Host> hosts;
    hosts.reserve(visits.size());
    for (std::future<Site>& visit : visits) hosts.push_back(sites_.emplace_back(visit.get()).host);

    const auto [hardware, shares] = ShareAmongHosts(loaded_, hosts);
    int workers = 0;
    for (size_t i = 0; i < sites_.size(); ++i) {
      sites_[i].share = shares[i];
      sites_[i].first_slot = std::exchange(workers, workers + shares[i].workers);
    }
    std::erase_if(sites_, [](const Site& site) { return site.share.workers == 0; });
    Crew crew = CrewFor(hardware, workers);
    crew.site = absl::StrCat(hardware.description, ", ", loaded_.job.cluster().threads());
    for (const Site& site : sites_) {
      crew.workers_per_host = std::gcd(crew.workers_per_host, site.share.workers);
      absl::StrAppend(&crew.site, " ", site.host.name(), "/", site.share.workers);
    }
    return {.workers = workers,
            .equipment = {hardware.device, hardware.transport},
            .crew = crew,
            .description = absl::StrCat(hardware.gpus > 0 ? DescribeGpus(hardware, workers) + ","
                                                          : Counted(workers, "worker"),
                                        " on ", Counted(static_cast<int>(sites_.size()), "host")),
            .warning = hardware.warning};
  }

  // Each host is told the address from which it was reached.
  Reception reception() const override {
    const std::string& first = sites_.front().route.local;
    const bool is_alone =
        std::ranges::all_of(sites_, [&](const Site& site) { return site.route.local == first; });
    return {{is_alone ? first : kEveryAddress}, first, credentials_};
  }

  void Start(int coordinator_port) override {
    for (Site& site : sites_) {
      proto::Order order =
          OrderFor(loaded_.job, SeatFor(loaded_.job, site.first_slot), site.share.workers,
                   {site.route.local, coordinator_port}, credentials_.token);
      order.set_build(build_);
      order.mutable_gpus()->Assign(site.share.gpus.begin(), site.share.gpus.end());
      site.client->Run(order, {[this, &site](proto::News news) { Hear(site, std::move(news)); },
                               [this, &site](const Error& error) { HearOfFailure(site, error); }});
    }
  }

  std::vector<proto::News> TakeNews() override {
    const std::scoped_lock lock(mutex_);
    if (const std::optional<Error> refusal = std::exchange(refusal_, std::nullopt))
      throw Error(*refusal);
    return std::exchange(news_, {});
  }

  bool Vacate(const proto::Vacancy& vacancy) override {
    return std::ranges::any_of(sites_, [&](const Site& site) {
      return site.Has(vacancy.slot()) && site.client->Vacate(vacancy);
    });
  }

  void Finish(const Outcome& /*outcome*/) override {
    for (const Site& site : sites_) site.client->HangUp();
    const auto deadline = std::chrono::steady_clock::now() + kWaitForKill;
    for (const Site& site : sites_) site.client->AwaitEnd(deadline);
  }

  std::string WhereIs(int slot) const override {
    const auto site = std::ranges::find_if(sites_, [&](const Site& one) { return one.Has(slot); });
    return site == sites_.end() ? "" : "Its daemon is " + site->address;
  }

 private:
  struct Site {
    std::string address;  // As the job has it.
    Route route;
    proto::Host host;
    HostShare share;
    int first_slot = 0;
    std::unique_ptr<DaemonClient> client;  // Last, since its listener reads the rest.

    bool Has(int slot) const { return slot >= first_slot && slot < first_slot + share.workers; }
  };

  Site Visit(int index) const {
    const Duration limit = DurationOf(loaded_.job.cluster().failure_timeout());
    Site site = {.address = loaded_.job.cluster().hosts(index)};
    const auto refuse = [&](const auto&... why) {
      return loaded_.origins.ErrorAt(absl::StrCat("cluster.hosts.", index), "the daemon at ",
                                     site.address, why...);
    };
    try {
      const Endpoint endpoint = ParseEndpoint(site.address);
      site.route = AwaitRoute({&endpoint, 1}, limit);
    } catch (const Error& error) {
      throw refuse(" cannot be reached: ", error.what(), ". Is traind --listen running there?");
    }
    site.client = std::make_unique<DaemonClient>(site.route.remote, credentials_.tls);
    try {
      site.host = site.client->Describe(limit);
    } catch (const Error& error) {
      throw refuse(" cannot be used: ", error.what());
    }
    if (site.host.build() != build_) {
      throw refuse(" (", site.host.name(), ") is another version: it runs build ",
                   site.host.build(), ", and this trainctl ", build_,
                   ". Install the same Lockstep on every host");
    }
    return site;
  }

  void Hear(const Site& site, proto::News news) {
    if (!site.Has(news.has_exit() ? news.exit().slot() : news.output().slot())) return;
    const std::scoped_lock lock(mutex_);
    news_.push_back(std::move(news));
    EventWaiter::Wake();
  }

  void HearOfFailure(const Site& site, const Error& error) {
    if (error.kind() == ErrorKind::kBadInput) {
      const std::scoped_lock lock(mutex_);
      refusal_ = BadInput("the daemon at ", site.address, " (", site.host.name(),
                          ") refused the job: ", error.what());
      return EventWaiter::Wake();
    }
    // Its workers cannot outlive it.
    for (int i = 0; i < site.share.workers; ++i) {
      proto::News news;
      news.mutable_exit()->set_slot(site.first_slot + i);
      news.mutable_exit()->set_host(site.host.name());
      news.mutable_exit()->set_how(absl::StrCat("was lost with its daemon (", error.what(), ")"));
      Hear(site, std::move(news));
    }
  }

  const LoadedJob& loaded_;
  const std::string build_;
  const Credentials credentials_;
  std::mutex mutex_;
  std::vector<proto::News> news_;
  std::optional<Error> refusal_;
  std::vector<Site> sites_;  // Last, so that their calls end before what they write to goes.
};

}  // namespace

std::unique_ptr<Launcher> LaunchOnDaemons(const LoadedJob& loaded, const std::string& build) {
  return std::make_unique<DaemonLauncher>(loaded, build);
}

}  // namespace lockstep
