#include <gmock/gmock.h>

#include <deque>

#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/signals.h"
#include "scheduler/rpc/client.h"
#include "scheduler/rpc/server.h"
#include "scheduler/rpc/token.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

class Rpc : public ::testing::Test {
 protected:
  Incoming Receive() {
    while (received_.empty()) {
      waiter_.Wait(std::chrono::hours(1));
      for (Incoming& incoming : server_->Take()) received_.push_back(std::move(incoming));
    }
    Incoming next = std::move(received_.front());
    received_.pop_front();
    return next;
  }

  std::unique_ptr<WorkerChannel> Join(const std::string& token) {
    std::unique_ptr<WorkerChannel> channel = DialCoordinator(server_->address(), {token});
    proto::Report report;
    report.mutable_hello()->set_pid(42);
    channel->Write(report);
    return channel;
  }

  EventWaiter waiter_;
  std::unique_ptr<ControlServer> server_ = std::make_unique<ControlServer>(
      Endpoint{kLoopback}, Credentials{"secret"}, EventWaiter::Wake);
  std::deque<Incoming> received_;
  proto::Command command_;
};

TEST(Token, MatchesOnlyItself) {
  EXPECT_TRUE(TokenMatches("secret", "secret"));
  for (const char* other : {"", "secre", "secrets", "Secret", "secreT"}) {
    EXPECT_FALSE(TokenMatches(other, "secret")) << other;
  }
}

TEST_F(Rpc, CarriesManyFullChunksInOrder) {
  const auto channel = Join("secret");
  const Incoming hello = Receive();
  EXPECT_EQ(hello.report.value_or(proto::Report()).hello().pid(), 42);
  for (char letter = 'a'; letter < 'k'; ++letter) {
    auto command = std::make_shared<proto::Command>();
    command->set_work_chunk(std::string(kChunkBytes, letter));
    server_->Send(hello.from, command);
  }
  for (char letter = 'a'; letter < 'k'; ++letter) {
    ASSERT_TRUE(channel->Read(command_));
    EXPECT_TRUE(command_.work_chunk() == std::string(kChunkBytes, letter));
  }
}

TEST_F(Rpc, HangingUpEndsTheCallAfterTheLastReport) {
  const auto channel = Join("secret");
  channel->HangUp();
  EXPECT_FALSE(channel->Read(command_));
  const Incoming hello = Receive();
  const Incoming end = Receive();
  EXPECT_TRUE(hello.report.has_value());
  EXPECT_FALSE(end.report.has_value());
  EXPECT_EQ(end.from, hello.from);
  server_->Send(hello.from, std::make_shared<proto::Command>());  // Dropped.
}

TEST_F(Rpc, AWrongTokenIsRefusedUnheard) {
  const auto channel = Join("secreT");
  EXPECT_FALSE(channel->Read(command_));
  EXPECT_THAT(ErrorOf([&] { throw channel->WhyEnded(); }),
              HasSubstr("its token is not this job's"));
  EXPECT_TRUE(server_->Take().empty());
}

TEST_F(Rpc, AnOversizedReportClosesOnlyItsOwnCall) {
  const auto rude = Join("secret");
  const ConnectionId rude_id = Receive().from;
  proto::Report report;
  report.set_state(std::string(5 * kChunkBytes, 'x'));
  rude->Write(report);
  EXPECT_FALSE(Receive().report.has_value());
  const auto polite = Join("secret");
  EXPECT_NE(Receive().from, rude_id);
}

TEST_F(Rpc, AWorkerLearnsThatTheCoordinatorIsGone) {
  const auto channel = Join("secret");
  server_->Send(Receive().from, std::make_shared<proto::Command>());
  ASSERT_TRUE(channel->Read(command_));
  server_.reset();
  EXPECT_FALSE(channel->Read(command_));
  EXPECT_THAT(ErrorOf([&] { throw channel->WhyEnded(); }, ErrorKind::kFailed),
              HasSubstr("lost the coordinator at 127.0.0.1:"));
}

}  // namespace
}  // namespace lockstep
