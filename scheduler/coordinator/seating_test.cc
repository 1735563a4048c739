#include "scheduler/coordinator/seating.h"

#include <gmock/gmock.h>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using Place = proto::Command::Prepare;
using Hellos = std::vector<proto::Report::Hello>;

proto::Report::Hello On(const std::string& host, const std::vector<int>& cpus) {
  proto::Report::Hello hello;
  hello.set_host(host);
  hello.mutable_cpus()->Assign(cpus.begin(), cpus.end());
  return hello;
}

template <typename Getter>
auto SeatedWith(const Hellos& hellos, Getter get) {
  std::vector<std::decay_t<std::invoke_result_t<Getter, const Place&>>> values;
  for (const Place& place : SeatWorkers(hellos, {"cpu", "gloo"}))
    values.push_back(std::invoke(get, place));
  return values;
}

TEST(Seating, WorkersShareTheCpusThatTheyAreBoundToAndTheQuota) {
  const std::vector<int> six = {0, 1, 2, 3, 4, 5};
  Hellos hellos = {On("a", six), On("a", six), On("a", six), On("a", {6, 7, 8}),
                   On("b", six), On("c", {0}), On("c", {0})};
  EXPECT_THAT(SeatedWith(hellos, &Place::threads), testing::ElementsAre(2, 2, 2, 3, 6, 1, 1));
  hellos[3].set_cpu_quota(8.5);
  hellos[4].mutable_seat()->set_threads(9);
  EXPECT_THAT(SeatedWith(hellos, &Place::threads), testing::ElementsAre(2, 2, 2, 2, 9, 1, 1));
}

TEST(Seating, WorkersBesideTheCoordinatorGoByTheAddressThatReachedIt) {
  const auto via = [](const char* own, const char* coordinator) {
    proto::Report::Hello hello;
    hello.set_own_address(own);
    hello.set_coordinator_address(coordinator);
    return hello;
  };
  EXPECT_THAT(SeatedWith({via("127.0.0.1", "127.0.1.1"), via("172.17.0.1", "172.17.0.1"),
                          via("10.0.0.2", "10.0.0.1")},
                         &Place::address),
              testing::ElementsAre("10.0.0.1", "10.0.0.1", "10.0.0.2"));
  EXPECT_THAT(
      SeatedWith({via("127.0.0.1", "127.0.0.1"), via("127.0.0.1", "127.0.0.1")}, &Place::address),
      testing::Each("127.0.0.1"));
}

TEST(Seating, NcclIsOnlyForWorkersWithAGpuEach) {
  Hellos hellos(3, On("a", {0}));
  for (int rank = 0; rank < 3; ++rank)
    hellos[rank].mutable_seat()->mutable_gpu()->set_id(std::to_string(rank));
  EXPECT_EQ(SeatWorkers(hellos, {"cuda", "nccl", "mpi"})[0].transport(), "nccl");
  hellos[2].mutable_seat()->mutable_gpu()->set_id("0");
  EXPECT_EQ(SeatWorkers(hellos, {"cuda", "nccl", "mpi"})[0].transport(), "mpi");
  EXPECT_THAT(ErrorOf([&] { SeatWorkers(hellos, {"cuda", "nccl"}); }),
              testing::HasSubstr("workers 0 and 2 on a have the same one"));
}

TEST(Seating, AWorkerWithAnotherKindOfGpuSitsOnlyInAJobOnCpus) {
  Hellos hellos = {On("a", {0}), On("b", {0})};
  hellos[0].mutable_seat()->mutable_gpu()->set_kind("cuda");
  hellos[1].mutable_seat()->mutable_gpu()->set_kind("mps");
  EXPECT_THAT(ErrorOf([&] { SeatWorkers(hellos, {"cuda", "gloo"}); }),
              testing::HasSubstr("the job runs on cuda, but b has mps"));
  EXPECT_EQ(SeatWorkers(hellos, {"cpu", "gloo"})[1].device(), "cpu");
}

}  // namespace
}  // namespace lockstep
