// Times an allreduce among the local ranks of mpirun: in shared memory, by Open MPI's own
// MPI_Allreduce, and over Gloo. They meet in the folder that is its argument.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <span>
#include <vector>

#include "comm/testing/folder_store.h"
#include "comm/transports.h"
#include "kernels/base/host_memory.h"
#include "kernels/base/number_text.h"

namespace lockstep {
namespace {

constexpr int kRounds = 9;
using AllReduce = std::function<void(std::span<float>)>;

// As in training, each sum is of numbers that this core has just written. That is not timed.
double MeanSeconds(const AllReduce& sum, std::span<float> data, int repeats) {
  using Clock = std::chrono::steady_clock;
  Clock::duration total{};
  for (int i = -1; i < repeats; ++i) {
    std::ranges::fill(data, 1.0F);
    MPI_Barrier(MPI_COMM_WORLD);
    const Clock::time_point start = Clock::now();
    sum(data);
    if (i >= 0) total += Clock::now() - start;
  }
  double seconds = std::chrono::duration<double>(total).count() / repeats;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

AllReduce Over(const char* transport, const GroupOptions& options, Store& store) {
  return [group = std::shared_ptr(Connect(transport, options, store))](std::span<float> data) {
    ImmediateStream stream;
    group->Run(collective::AllReduce{{data.data()}, std::ssize(data)}, DType::kF32, stream);
  };
}

void Compare(const GroupOptions& options, const std::string& folder) {
  FolderStore store(folder + "/");
  const std::array<AllReduce, 3> contenders = {Over("shm", options, store),
                                               [](std::span<float> data) {
                                                 MPI_Allreduce(MPI_IN_PLACE, data.data(),
                                                               static_cast<int>(data.size()),
                                                               MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
                                               },
                                               Over("gloo", options, store)};
  if (options.rank == 0) {
    std::puts(
        "| Size | `shm` µs | Open MPI µs | `gloo` µs | Speed-up over Open MPI | Over `gloo` |");
    std::puts("| --- | --- | --- | --- | --- | --- |");
  }
  for (int64_t bytes = 1 << 10; bytes <= 64 << 20; bytes *= 4) {
    const HostMemory memory = AllocateHostMemory(bytes, kBufferAlignment);
    const std::span data(reinterpret_cast<float*>(memory.get()), bytes / sizeof(float));
    const int repeats = static_cast<int>(std::clamp<int64_t>((32 << 20) / bytes, 2, 500));
    std::array<std::array<double, kRounds>, 3> seconds = {};
    for (int round = 0; round < kRounds; ++round) {
      for (size_t i = 0; i < contenders.size(); ++i) {
        seconds[i][round] = MeanSeconds(contenders[i], data, repeats);
        if (data.back() != static_cast<float>(options.size)) MPI_Abort(MPI_COMM_WORLD, 1);
      }
    }
    for (auto& rounds : seconds) std::ranges::sort(rounds);
    const auto micros = [&](size_t i) { return 1e6 * seconds[i][kRounds / 2]; };
    if (options.rank != 0) continue;
    std::printf("| %s | %.1f | %.1f | %.1f | %.2f× | %.1f× |\n", BytesText(bytes).c_str(),
                micros(0), micros(1), micros(2), micros(1) / micros(0), micros(2) / micros(0));
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  lockstep::GroupOptions options;
  MPI_Comm_rank(MPI_COMM_WORLD, &options.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &options.size);
  lockstep::Compare(options, argc > 1 ? argv[1] : ".");
  MPI_Finalize();
}
