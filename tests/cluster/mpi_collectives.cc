// One of three ranks of mpirun_test.cc, which check the MPI communicator. They meet in files.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>

#include "comm/testing/check_collectives.h"
#include "comm/testing/folder_store.h"
#include "comm/transports.h"
#include "kernels/base/error.h"
#include "kernels/devices.h"

namespace lockstep {
namespace {

// One rank sends its bytes to the other in one message, and then they sum them.
void CheckPast2GiB(Communicator& pair, Stream& stream) {
  constexpr int64_t kCount = (int64_t{1} << 31) + 1001;
  constexpr int64_t kStride = 4093;
  std::vector<uint8_t> bytes(kCount);
  for (int64_t i = kCount - 1; pair.rank() == 0 && i >= 0; i -= kStride) bytes[i] = 1 + i % 100;
  const auto expect = [&](int times) {
    for (int64_t i = kCount - 1; i >= 0; i -= kStride) {
      if (bytes[i] != times * (1 + i % 100)) throw Failure("byte ", i, " is wrong");
    }
  };
  pair.Wait(pair.Start(collective::Broadcast{{bytes.data()}, kCount, 0}, DType::kU8, stream),
            stream);
  expect(1);
  pair.Wait(pair.AllReduce({bytes.data()}, DType::kU8, kCount, stream), stream);
  expect(2);
}

void CheckAll(int rank) {
  FolderStore store;
  const std::unique_ptr<Device> device = OpenDevice("cpu", {.threads = 1});
  const GroupOptions world = {.rank = rank, .size = 3};
  const std::unique_ptr<Communicator> all = Connect("mpi", world, store);
  if (rank != 1) {
    const std::unique_ptr<Communicator> pair =
        Connect("mpi", Subgroup(world, "pair", std::array{2, 0}), store);
    // The whole group's sum is on its way meanwhile.
    int32_t one = 1;
    const Communicator::Ticket ticket = all->AllReduce({&one}, DType::kI32, 1, device->stream());
    CheckCollectives(*pair, *device);
    all->Wait(ticket, device->stream());
    if (one != 3) throw Failure("two groups took each other's messages");
    CheckPast2GiB(*pair, device->stream());
  } else {
    int32_t one = 1;
    all->Wait(all->AllReduce({&one}, DType::kI32, 1, device->stream()), device->stream());
  }
  CheckCollectives(*all, *device);
  FinishTransports();
}

}  // namespace
}  // namespace lockstep

// Open MPI leaks, partly from modules that it has unloaded and that no suppression can name.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): LeakSanitizer's hook.
extern "C" int __lsan_is_turned_off() { return 1; }

int main() {
  try {
    const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
    lockstep::CheckAll(rank == nullptr ? 0 : std::stoi(rank));
    std::cout << "every collective is right\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
