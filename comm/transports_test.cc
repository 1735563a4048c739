#include "comm/transports.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <future>
#include <latch>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "comm/testing/check_collectives.h"
#include "comm/testing/folder_store.h"
#include "comm/testing/ranks.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/process.h"
#include "kernels/reference/reference_device.h"

namespace lockstep {
namespace {

using testing::Each;
using testing::HasSubstr;

class NoStream final : public Stream {
  void Synchronize() override {}
} stream;

template <typename T>
Communicator::Ticket Start(Communicator& group, std::vector<T>& data, DType dtype) {
  return group.AllReduce({data.data()}, dtype, std::ssize(data), stream);
}

void Sum(Communicator& group, std::vector<float>& data) {
  group.Wait(Start(group, data, DType::kF32), stream);
}

// Shared memory keeps a term that a peer sent before it left, so one more sum may succeed.
void SumPastWhatWasSent(Communicator& group, std::vector<float>& data) {
  Sum(group, data);
  Sum(group, data);
}

template <typename T>
std::vector<T> TermsOf(int rank, size_t count) {
  std::minstd_rand random(rank + 1);
  std::vector<T> terms(count);
  for (T& term : terms) term = static_cast<T>(static_cast<int>(random() % 200001) - 100000) / 7;
  return terms;
}

template <typename T>
void ExpectSumInRankOrder(Communicator& group, DType dtype, size_t count) {
  std::vector<T> expected = TermsOf<T>(0, count);
  for (int rank = 1; rank < group.size(); ++rank) {
    std::ranges::transform(expected, TermsOf<T>(rank, count), expected.begin(), std::plus());
  }
  std::vector<T> data = TermsOf<T>(group.rank(), count);
  group.Wait(Start(group, data, dtype), stream);
  EXPECT_TRUE(data == expected) << count << " " << NameOf(dtype) << " on " << group.size();
}

// Moves the ranks from `first` on to a host of their own, as far as the others can tell.
class TwoHosts final : public Store {
 public:
  TwoHosts(Store& store, int rank, int first) : store_(store), is_far_(rank >= first) {}

  void Set(const std::string& key, const std::string& value) override {
    store_.Set(key, (is_far_ ? "F" : "N") + value);
  }
  std::string Get(const std::string& key) override {
    const std::string value = store_.Get(key);
    const bool is_hidden = key.starts_with("/shm/") && (value[0] == 'F') != is_far_;
    return is_hidden ? value : value.substr(1);
  }

 private:
  Store& store_;
  bool is_far_;
};

// Large enough that a signal is likely to land in the middle of a message.
constexpr size_t kStreamedFloats = size_t{4} << 20;

[[noreturn]] void SumForever(Communicator& group) {
  std::vector<float> data(kStreamedFloats);
  while (true) Sum(group, data);
}

// Started with this variable, the test binary is rank 1 of a pair instead.
constexpr const char* kPeerFolder = "LOCKSTEP_TEST_PEER_FOLDER";
constexpr const char* kPeerTransport = "LOCKSTEP_TEST_PEER_TRANSPORT";
class PeerProcess final : public testing::Environment {
  void SetUp() override {
    const char* folder = std::getenv(kPeerFolder);
    const char* transport = std::getenv(kPeerTransport);
    if (folder == nullptr || transport == nullptr) return;
    FolderStore store(folder);
    try {
      SumForever(*Connect(transport, {.rank = 1, .size = 2}, store));
    } catch (const Error&) {
      std::_Exit(1);
    }
  }
};
[[maybe_unused]] const auto* const peer_process =
    testing::AddGlobalTestEnvironment(new PeerProcess);

struct PairOfProcesses {
  PairOfProcesses(const std::string& transport, const std::string& name)
      : store(TestPath(name)),
        peer({.command = {ExecutablePath()},
              .environment = {{kPeerFolder, TestPath(name)}, {kPeerTransport, transport}},
              .output = TestPath(name + ".log")}),
        group(Connect(transport, {.rank = 0, .size = 2}, store)) {
    Sum(*group, data);
  }

  FolderStore store;
  ChildProcess peer;
  std::vector<float> data = std::vector<float>(kStreamedFloats);
  std::unique_ptr<Communicator> group;
};

class HostTransport : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gloo" && !WhyNoGloo().empty()) GTEST_SKIP() << WhyNoGloo();
  }

  static void RunOnRanks(int size, const std::function<void(Communicator&)>& body,
                         std::chrono::milliseconds deadline = std::chrono::minutes(2)) {
    RunOnDevices(
        GetParam(), size, [](int) { return nullptr; },
        [&](Communicator& group, Device*) { body(group); }, deadline);
  }
};

INSTANTIATE_TEST_SUITE_P(, HostTransport, testing::Values("shm", "gloo"),
                         [](const auto& row) { return row.param; });

TEST(Transports, AnUnknownNameIsRefused) {
  EXPECT_THAT(ErrorOf([] { CheckTransport("pigeon"); }), HasSubstr("\"pigeon\""));
}

TEST_P(HostTransport, EveryRankGetsTheBitsOfASumInRankOrder) {
  for (const int size : {1, 2, 3, 5}) {
    RunOnRanks(size, [](Communicator& group) {
      for (const size_t count : {0, 1, 2, 17, 4099, 20011}) {
        ExpectSumInRankOrder<float>(group, DType::kF32, count);
        ExpectSumInRankOrder<double>(group, DType::kF64, count);
        ExpectSumInRankOrder<int32_t>(group, DType::kI32, count);
        ExpectSumInRankOrder<int64_t>(group, DType::kI64, count);
        ExpectSumInRankOrder<uint8_t>(group, DType::kU8, count);
      }
    });
  }
}

TEST_P(HostTransport, ASumOfBoolsIsABool) {
  RunOnRanks(3, [](Communicator& group) {
    std::vector<uint8_t> flags = {0, 1, static_cast<uint8_t>(group.rank() == 2)};
    group.Wait(Start(group, flags, DType::kBool), stream);
    EXPECT_THAT(flags, testing::ElementsAre(0, 1, 1));
  });
}

TEST_P(HostTransport, ABufferOfSeveralSegmentsIsSummedWhole) {
  for (const int size : {2, 3}) {
    RunOnRanks(size, [](Communicator& group) {
      ExpectSumInRankOrder<double>(group, DType::kF64, 800003);
    });
  }
}

TEST_P(HostTransport, WaitingCoversEarlierCollectivesWhichRunInOrder) {
  RunOnRanks(3, [](Communicator& group) {
    std::vector<int64_t> data(10000, 1);
    std::vector<Communicator::Ticket> tickets(20);
    for (Communicator::Ticket& ticket : tickets) ticket = Start(group, data, DType::kI64);
    if (group.rank() == 1) group.Wait(tickets[7], stream);
    group.Wait(tickets.back(), stream);
    group.Wait(tickets.front(), stream);
    EXPECT_THAT(data, Each(3486784401));  // 3^20
  });
}

TEST_P(HostTransport, ACollectiveRunsWhileItsCallerDoesSomethingElse) {
  std::latch peer_is_done(1);
  RunOnRanks(2, [&](Communicator& group) {
    std::vector<float> data(100000, 1);
    const Communicator::Ticket ticket = Start(group, data, DType::kF32);
    if (group.rank() == 0) peer_is_done.wait();
    group.Wait(ticket, stream);
    if (group.rank() == 1) peer_is_done.count_down();
    EXPECT_EQ(data.back(), 2);
  });
}

TEST_P(HostTransport, ARankMayLeaveAsSoonAsItsLastCollectiveIsDone) {
  for (int round = 0; round < 30; ++round) {
    RunOnRanks(3, [&](Communicator& group) {
      std::vector<float> data(round * 10000 + 1, 1);
      Sum(group, data);
      EXPECT_EQ(data.back(), 3);
    });
  }
}

TEST_P(HostTransport, APeerThatLeavesEarlyIsNamed) {
  RunOnRanks(2, [](Communicator& group) {
    if (group.rank() == 0) return;
    std::vector<float> data(8);
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_THAT(ErrorOf([&] { Sum(group, data); }, ErrorKind::kFailed),
                  HasSubstr("worker 1 lost worker 0"));
    }
  });
}

TEST_P(HostTransport, AbortEndsWaitsNowAndLater) {
  std::latch aborted(1);
  RunOnRanks(2, [&](Communicator& group) {
    std::vector<float> data(8);
    if (group.rank() == 1) {
      aborted.wait();
      ErrorOf([&] { SumPastWhatWasSent(group, data); }, ErrorKind::kFailed);
      return;
    }
    const Communicator::Ticket ticket = Start(group, data, DType::kF32);
    const std::jthread aborter([&] { group.Abort(); });
    ErrorOf([&] { group.Wait(ticket, stream); }, ErrorKind::kAborted);
    ErrorOf([&] { Sum(group, data); }, ErrorKind::kAborted);
    aborted.count_down();
  });
}

TEST_P(HostTransport, ASilentPeerFailsAtTheDeadline) {
  std::latch gave_up(1);
  const auto body = [&](Communicator& group) {
    if (group.rank() == 1) return gave_up.wait();
    std::vector<float> data(8);
    EXPECT_THAT(ErrorOf([&] { Sum(group, data); }, ErrorKind::kFailed),
                HasSubstr("worker 0 lost worker 1: no answer before the collective's deadline"));
    gave_up.count_down();
  };
  RunOnRanks(2, body, std::chrono::seconds(1));
}

TEST_P(HostTransport, LeavingEndsACollectiveThatNoPeerHasJoined) {
  MemoryStore store;
  auto peer = std::async(std::launch::async,
                         [&] { return Connect(GetParam(), {.rank = 1, .size = 2}, store); });
  std::unique_ptr<Communicator> group = Connect(GetParam(), {.rank = 0, .size = 2}, store);
  peer.wait();
  std::vector<float> data(8, 1);
  Start(*group, data, DType::kF32);
  group.reset();
  ErrorOf([&] { SumPastWhatWasSent(*peer.get(), data); }, ErrorKind::kFailed);
}

TEST_P(HostTransport, AbortingTheStoreEndsTheWaitForPeers) {
  MemoryStore store;
  const std::jthread aborter([&] { store.Abort(); });
  EXPECT_EQ(
      ErrorOf([&] { Connect(GetParam(), {.rank = 0, .size = 2}, store); }, ErrorKind::kAborted),
      "the store was aborted");
}

TEST_P(HostTransport, AKilledPeerIsNamedEvenInMidMessage) {
  for (int round = 0; round < 5; ++round) {
    PairOfProcesses pair(GetParam(), absl::StrCat(round));
    // Frozen, the peer leaves its transfers half done.
    Start(*pair.group, pair.data, DType::kF32);
    pair.peer.Signal(SIGSTOP);
    const std::jthread killer([&] { pair.peer.Signal(SIGKILL); });
    EXPECT_THAT(ErrorOf([&] { SumForever(*pair.group); }, ErrorKind::kFailed),
                HasSubstr("worker 0 lost worker 1"));
  }
}

TEST_P(HostTransport, AbortEndsAWaitForAFrozenPeer) {
  PairOfProcesses pair(GetParam(), "frozen");
  Start(*pair.group, pair.data, DType::kF32);
  pair.peer.Signal(SIGSTOP);
  const std::jthread aborter([&] { pair.group->Abort(); });
  EXPECT_EQ(ErrorOf([&] { SumForever(*pair.group); }, ErrorKind::kAborted),
            "the collective was aborted");
}

TEST_P(HostTransport, AllCollectivesAreRightOnAnyNumberOfRanks) {
  for (const int size : {1, 2, 3, 4}) {
    EXPECT_NO_THROW(RunOnDevices(
        GetParam(), size, [](int) { return MakeReferenceDevice(); },
        [](Communicator& communicator, Device* device) {
          CheckCollectives(communicator, *device);
        }));
  }
}

TEST_P(HostTransport, SubgroupsSumApart) {
  MemoryStore store;
  std::array<int32_t, 4> sums = {1, 10, 100, 1000};
  RunOnRanks(4, [&](Communicator& all) {
    const int rank = all.rank();
    const GroupOptions half = Subgroup({.rank = rank, .size = 4}, rank % 2 == 0 ? "even" : "odd",
                                       std::array{rank % 2 + 2, rank % 2});
    const std::unique_ptr<Communicator> group = Connect(GetParam(), half, store);
    EXPECT_EQ(group->rank(), 1 - rank / 2);
    ImmediateStream stream;
    group->Wait(group->AllReduce({&sums[rank]}, DType::kI32, 1, stream), stream);
  });
  EXPECT_THAT(sums, ::testing::ElementsAre(101, 1010, 101, 1010));
}

TEST_P(HostTransport, ACollectiveThatIsRunComesAfterThoseThatWereStarted) {
  RunOnRanks(3, [](Communicator& group) {
    int64_t value = 1;
    for (int round = 0; round < 10; ++round) {
      group.AllReduce({&value}, DType::kI64, 1, stream);
      group.Run(collective::AllReduce{{&value}, 1}, DType::kI64, stream);
    }
    EXPECT_EQ(value, 3486784401);  // 3^20
  });
}

TEST(Shm, JoinsHostsWithGloo) {
  if (const std::string why = WhyNoGloo(); !why.empty()) GTEST_SKIP() << why;
  for (const int first_far : {1, 2}) {
    EXPECT_NO_THROW(RunWithStore(5, [&](int rank, Store& shared) {
      TwoHosts store(shared, rank, first_far);
      const std::unique_ptr<Communicator> group = Connect("shm", {.rank = rank, .size = 5}, store);
      CheckCollectives(*group, *MakeReferenceDevice());
      ExpectSumInRankOrder<float>(*group, DType::kF32, 1500003);
    }));
  }
}

TEST(Shm, ManyRanksShareTheRoomOfFour) {
  RunOnRanks(12, [](Communicator& group) {
    for (const size_t count : {1, 1400, 300007})
      ExpectSumInRankOrder<float>(group, DType::kF32, count);
  });
}

TEST(Shm, RanksThatDisagreeOnASizeAreTold) {
  RunOnRanks(2, [](Communicator& group) {
    std::vector<float> data(8 + group.rank());
    EXPECT_THAT(ErrorOf([&] { Sum(group, data); }, ErrorKind::kFailed), HasSubstr("were due"));
  });
}

TEST(Shm, APeerThatDiesAfterPublishingIsNamedAtOnce) {
  MemoryStore store;
  store.Abort();
  ErrorOf([&] { Connect("shm", {.rank = 1, .size = 2}, store); }, ErrorKind::kAborted);
  EXPECT_THAT(ErrorOf([&] { Connect("shm", {.rank = 0, .size = 2}, store); }, ErrorKind::kFailed),
              HasSubstr("worker 0 cannot reach worker 1"));
}

}  // namespace
}  // namespace lockstep
