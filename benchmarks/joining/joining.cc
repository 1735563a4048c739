// Times a real coordinator from the first of many workers dialling it to the last being told to
// train. The workers are threads that compute nothing. Each has its own connection and heartbeat,
// gets the real plan, and meets its peers through the store as NCCL's do.
#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <latch>
#include <thread>

#include "absl/strings/str_format.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "scheduler/coordinator/coordinator.h"
#include "scheduler/planner/plan_job.h"
#include "scheduler/rpc/server.h"
#include "scheduler/worker/remote_store.h"

namespace lockstep {
namespace {

constexpr int kWorkers = 1000;
constexpr int kRounds = 3;

class Unheard final : public JobObserver {
  void OnMilestone(const JobStatus& /*status*/) override {}
  void OnWaiting(const std::string& /*who*/) override {}
  void OnLog(int /*rank*/, const std::string& /*text*/) override {}
  void OnMetrics(const proto::Metrics& /*metrics*/) override {}
};

std::string PlanGpt2(const std::filesystem::path& folder) {
  std::ofstream(folder / "text") << std::string(size_t{257} * kWorkers, 'a');
  std::ofstream(folder / "job.yaml")
      << "model: {type: gpt2, vocab: 50257, context: 1024, layers: 12, heads: 12, width: 768}\n"
         "data: {format: text, length: 256, train: text}\n"
         "train: {steps: 1, batch: "
      << kWorkers << "}\n";
  const LoadedJob loaded = LoadJob(folder / "job.yaml");
  return JobPlanner(loaded, "cpu").WorkFor({{kWorkers}}).work;
}

void Simulate(int rank, const Endpoint& address, const Credentials& credentials,
              std::latch& training) {
  const Route route = AwaitRoute({&address, 1}, std::chrono::minutes(1));
  const std::unique_ptr<WorkerChannel> channel = DialCoordinator(route.remote, credentials);
  Uplink uplink(*channel);
  const auto send = [&](const auto& fill) {
    proto::Report report;
    fill(report);
    uplink.Send(std::move(report));
  };
  const auto publish = [&] { RemoteStore(uplink).Set(absl::StrCat(rank), std::string(128, 'i')); };
  send([&](proto::Report& report) { report.mutable_hello()->mutable_seat()->set_slot(rank); });
  int awaited = rank == 0 ? kWorkers - 1 : 1;
  for (proto::Command command; channel->Read(command);) {
    if (command.has_prepare()) {
      uplink.Enter(command.generation(),
                   std::chrono::milliseconds(command.prepare().heartbeat_milliseconds()));
      if (rank != 0) publish();
    } else if (command.has_store_value() && --awaited == 0) {
      if (rank == 0) publish();
      send([](proto::Report& report) { report.mutable_ready(); });
    }
    if ((command.has_prepare() || command.has_store_value()) && awaited > 0)
      send([&](proto::Report& report) {
        report.set_store_get(absl::StrCat(rank == 0 ? awaited : 0));
      });
    if (command.has_train()) training.count_down();
    if (command.has_dismiss()) uplink.Close();
  }
}

double SecondsToRunning(const std::string& work, const Credentials& credentials) {
  const EventWaiter waiter;
  ControlServer server({kLoopback}, credentials, EventWaiter::Wake);
  Unheard observer;
  Coordinator coordinator({.work = work, .workers = kWorkers, .equipment = {"cpu", "gloo"}},
                          SteadyTime, server, observer);
  const auto serve_until = [&](const auto& condition) {
    while (!condition() && coordinator.stage() != Coordinator::Stage::kOver) {
      waiter.Wait(std::chrono::milliseconds(5));
      for (const Incoming& incoming : server.Take()) {
        incoming.report ? coordinator.OnReport(incoming.from, *incoming.report)
                        : coordinator.OnDisconnect(incoming.from);
      }
      coordinator.Tick();
    }
  };
  std::latch training(kWorkers);
  std::vector<std::jthread> workers;
  workers.reserve(kWorkers);
  const Duration start = SteadyTime();
  for (int rank = 0; rank < kWorkers; ++rank)
    workers.emplace_back([&, rank] { Simulate(rank, server.address(), credentials, training); });
  serve_until([&] { return training.try_wait(); });
  const Duration elapsed = SteadyTime() - start;
  coordinator.Complete();
  serve_until([] { return false; });
  if (coordinator.outcome().state != JobState::kDone) throw Failure(coordinator.outcome().message);
  return SecondsOf(elapsed);
}

void Run(const std::filesystem::path& folder) {
  const std::string work = PlanGpt2(folder);
  MakeCertificates(folder / "tls");
  for (const bool tls : {false, true}) {
    const Credentials credentials = {RandomToken(), LoadCertificates(tls ? folder / "tls" : "")};
    std::array<double, kRounds> seconds = {};
    for (double& one : seconds) one = SecondsToRunning(work, credentials);
    std::ranges::sort(seconds);
    std::cout << absl::StrFormat(
        "%d workers from joining to running, %s, with a plan of %d KiB: %.2f s (%.2f–%.2f).\n",
        kWorkers, tls ? "over mutual TLS" : "without TLS", work.size() >> 10, seconds[kRounds / 2],
        seconds.front(), seconds.back());
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw lockstep::BadInput("usage: joining EMPTY_FOLDER");
    lockstep::Run(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
