// Times an allreduce over loopback, between ranks that are threads of this process.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "comm/testing/ranks.h"
#include "gflags/gflags.h"

DEFINE_int32(ranks, 2, "The size of the group.");
DEFINE_int32(repeats, 200, "Collectives timed for each size.");

namespace lockstep {
namespace {

class NoStream final : public Stream {
  void Synchronize() override {}
};

void TimeAllReduce(Communicator& communicator, int64_t bytes) {
  using Clock = std::chrono::steady_clock;
  NoStream stream;
  std::vector<float> data(bytes / sizeof(float));
  std::vector<double> micros(FLAGS_repeats);
  for (double& time : micros) {
    const Clock::time_point start = Clock::now();
    communicator.Wait(communicator.AllReduce({data.data()}, DType::kF32, std::ssize(data), stream),
                      stream);
    time = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  if (communicator.rank() != 0) return;
  std::ranges::sort(micros);
  std::printf("%8ld %10.0f %10.0f %10.0f\n", bytes >> 10, micros.front(), micros[micros.size() / 2],
              micros[micros.size() * 9 / 10]);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  gflags::ParseCommandLineFlags(&argc, &argv, true);
  std::printf("%8s %10s %10s %10s\n", "KiB", "least us", "median us", "90% us");
  lockstep::RunOnRanks(FLAGS_ranks, [](lockstep::Communicator& communicator) {
    for (const int64_t kib : {1, 64, 512, 2048, 16384})
      lockstep::TimeAllReduce(communicator, kib << 10);
  });
}
