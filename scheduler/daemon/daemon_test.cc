#include "scheduler/daemon/daemon.h"

#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

class DaemonTest : public testing::Test {
 protected:
  // In place of traind, it says how it was started.
  static std::string WriteProgram() {
    std::string path = WriteTestFile("worker", "#!/bin/sh\necho \"$* $LOCKSTEP_SEAT\"\nexit 3\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  static proto::Order OrderOn(std::initializer_list<int> gpus) {
    proto::Order order;
    order.set_job("a\nb");
    order.set_build("1");
    order.set_coordinator("127.0.0.1:1");
    order.set_token(std::string(16, 't'));
    order.set_workers(2);
    order.mutable_first()->set_slot(4);
    order.mutable_first()->set_dial_seconds(1);
    order.mutable_first()->set_patience_seconds(1);
    for (const int index : gpus) {
      proto::Gpu& gpu = *order.add_gpus();
      gpu.set_index(index);
      gpu.set_kind("cuda");
      gpu.set_id(std::to_string(index));
    }
    return order;
  }

  Daemon daemon_{{.program = WriteProgram(),
                  .build = "1",
                  .gpus = {.devices = {{.id = "0"}, {.id = "1"}, {.id = "2"}}, .kind = "cuda"}}};
};

TEST_F(DaemonTest, RelaysEachWorkersOutputAndThenItsExitAndFreesTheDevices) {
  const std::unique_ptr<HostedJob> job = daemon_.Start(OrderOn({2, 0}));
  std::map<int, std::string> told;
  while (!daemon_.is_idle()) {
    for (const proto::News& news : job->TakeNews())
      told[std::max(news.exit().slot(), news.output().slot())] +=
          news.output().text() + news.exit().how();
  }
  EXPECT_THAT(told[4], testing::MatchesRegex(
                           "--join 127.0.0.1:1 slot: 4 .*index: 2 .*\nexited with code 3"));
  EXPECT_THAT(told[5], testing::MatchesRegex(".*slot: 5 .*id: \"0\".*\nexited with code 3"));
}

TEST_F(DaemonTest, GivesEachDeviceToOneJobAtATime) {
  std::unique_ptr<HostedJob> first = daemon_.Start(OrderOn({0, 1}));
  EXPECT_EQ(ErrorOf([&] { daemon_.Start(OrderOn({2, 1})); }),
            R"(cuda:1 is taken by the job "a\nb")");
  EXPECT_EQ(daemon_.Describe().gpus(2).taken_by(), "");
  const std::unique_ptr<HostedJob> on_cpu = daemon_.Start(OrderOn({}));
  EXPECT_THAT(ErrorOf([&] { daemon_.Start(OrderOn({})); }), HasSubstr("cpu is taken"));
  first.reset();
  EXPECT_NE(daemon_.Start(OrderOn({2, 1})), nullptr);
}

TEST_F(DaemonTest, RefusesAnOrderThatIsNotSoundAndStartsNothing) {
  const std::vector<void (*)(proto::Order&)> faults = {
      [](proto::Order& order) { order.Clear(); },
      [](proto::Order& order) { order.set_build("2"); },
      [](proto::Order& order) { order.set_workers(0); },
      [](proto::Order& order) { order.set_workers(1'000'000); },
      [](proto::Order& order) { order.set_coordinator("--listen=:1"); },
      [](proto::Order& order) { order.set_coordinator("a-name:1"); },
      [](proto::Order& order) { order.set_token("short"); },
      [](proto::Order& order) { order.set_interface("lo\nPATH=."); },
      [](proto::Order& order) { order.add_gpus()->set_index(3); },
      [](proto::Order& order) { order.add_gpus()->set_index(-1); },
      [](proto::Order& order) { order.mutable_first()->set_slot(INT32_MAX); },
      [](proto::Order& order) { order.mutable_first()->set_threads(0); },
      [](proto::Order& order) { order.mutable_first()->set_dial_seconds(NAN); },
  };
  for (const auto& spoil : faults) {
    proto::Order order = OrderOn({});
    spoil(order);
    EXPECT_NE(ErrorOf([&] { daemon_.Start(order); }), "");
    EXPECT_TRUE(daemon_.is_idle());
  }
  daemon_.Close();
  EXPECT_THAT(ErrorOf([&] { daemon_.Start(OrderOn({})); }), HasSubstr("shutting down"));
}

}  // namespace
}  // namespace lockstep
