#include <gflags/gflags.h>

#include <optional>

#include "kernels/base/os/process.h"
#include "kernels/base/os/signals.h"
#include "scheduler/cli/build.h"
#include "scheduler/cli/command.h"
#include "scheduler/daemon/serve.h"
#include "scheduler/host/environment.h"
#include "scheduler/launch/guest.h"
#include "scheduler/report/log.h"
#include "scheduler/worker/worker_thread.h"

DEFINE_string(listen, "", "Where the daemon listens: HOST:PORT, or :PORT for every address");
DEFINE_string(join, "", "A run directory, or its coordinator's address as HOST:PORT");
DEFINE_string(tls_dir, "", "The cluster's certificates, from trainctl certs");
DEFINE_bool(insecure, false, "Let the daemon serve other hosts without TLS");

namespace lockstep {
namespace {

constexpr CommandSpec kTraind = {
    .name = "traind",
    .usage = R"(Usage: traind --listen ADDRESS [--tls-dir DIR | --insecure]
       traind --join RUN|ADDRESS [--tls-dir DIR]

--listen runs this host's daemon, which starts workers for the jobs that name it in
cluster.hosts, as in: traind --listen :7070 --tls-dir /etc/lockstep/tls

--join adds a worker to a running job, as in: traind --join runs/demo
Ctrl-C or SIGTERM takes it out again. With an address, it needs the job's token
in LOCKSTEP_TOKEN.
)",
    .flags_file = __FILE__};

int Work() {
  if (const std::optional<int> parent = NumberInEnvironment(kParentVariable)) {
    DieWithParent(*parent);
    IgnoreTerminalSignals();  // The parent gets a hang-up too, and decides what it means.
  }
  WorkerLog().ToStandardError();
  try {
    const WorkerSetup setup = SetUpWorker(FLAGS_join, FLAGS_tls_dir, BuildName());
    if (!setup.seat.has_slot())
      WorkerLog().Info("joining " + FLAGS_join + ", which gets the rest of this worker's log");
    const EventWaiter waiter;
    WorkerThread worker(setup);
    if (const std::optional<Error> error = worker.Await(waiter).error) throw Error(*error);
  } catch (const Error& error) {
    WorkerLog().ToStandardError();
    WorkerLog().Error(error.what());
    return error.kind() == ErrorKind::kAborted ? 128 + EventWaiter::StopSignal()
                                               : ExitCodeOf(error.kind());
  }
  return 0;
}

int Traind(const CommandLine& line) {
  if (FLAGS_join.empty() == FLAGS_listen.empty() || !line.operands.empty())
    throw BadInput("usage: traind --listen ADDRESS, or traind --join RUN. See traind --help");
  if (!FLAGS_join.empty()) return Work();
  ProcessLog().ToStandardError();
  ServeHost({FLAGS_listen, FLAGS_tls_dir, FLAGS_insecure, BuildName()});
  return 0;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  lockstep::RunCommand(lockstep::kTraind, {argv + 1, argv + argc}, lockstep::Traind);
}
