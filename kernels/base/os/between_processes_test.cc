#include <fcntl.h>
#include <gmock/gmock.h>

#include <array>
#include <filesystem>

#include "kernels/base/file/test_folder.h"
#include "kernels/base/os/local_names.h"
#include "kernels/base/os/local_socket.h"
#include "kernels/base/os/openers.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/shared_memory.h"

namespace lockstep {
namespace {

bool IsKeptFromChildren(const Descriptor& descriptor) {
  return fcntl(descriptor.number(), F_GETFD) == FD_CLOEXEC;
}

bool IsReadyWithin(const LocalSocket& socket, std::chrono::milliseconds most) {
  return !LocalSocket::Await(std::array{&socket}, most).empty();
}

bool BecomesReady(const LocalSocket& socket) {
  return IsReadyWithin(socket, std::chrono::seconds(30));
}

struct Call {
  std::string name = "lockstep-" + RandomToken();
  LocalSocket listener = LocalSocket::Listen(name);
  LocalSocket caller = LocalSocket::Dial(name);
  LocalSocket answerer = listener.Accept().value();
};

TEST(Openers, NoChildInheritsAPipeOrASocket) {
  const Pipe ends = OpenPipe();
  EXPECT_TRUE(IsKeptFromChildren(ends.reader));
  EXPECT_TRUE(IsKeptFromChildren(ends.writer));
  EXPECT_TRUE(IsKeptFromChildren(OpenStreamSocket(AF_INET)));
}

TEST(LocalSocket, CarriesSharedMemory) {
  constexpr size_t kBytes = 100'001;  // No whole number of pages.
  const Call call;
  EXPECT_FALSE(call.listener.Accept());
  EXPECT_FALSE(call.answerer.TakeGreeting());

  const Descriptor memory = MakeSharedMemory(kBytes);
  call.caller.Greet(7, memory);
  ASSERT_TRUE(BecomesReady(call.answerer));
  const LocalSocket::Greeting greeting = call.answerer.TakeGreeting().value();
  EXPECT_EQ(greeting.number, 7);
  EXPECT_TRUE(IsKeptFromChildren(memory));
  EXPECT_TRUE(IsKeptFromChildren(greeting.gift));

  const std::shared_ptr<std::byte> theirs = MapSharedMemory(greeting.gift, kBytes);
  EXPECT_EQ(theirs.get()[kBytes - 1], std::byte{0});
  MapSharedMemory(memory, kBytes).get()[kBytes - 1] = std::byte{42};
  EXPECT_EQ(theirs.get()[kBytes - 1], std::byte{42});
  EXPECT_EQ(ErrorOf([&] { MapSharedMemory(memory, 2 * kBytes); }, ErrorKind::kFailed),
            "the shared memory is smaller than 200002 bytes");
}

TEST(LocalSocket, RingsUntilSilencedAndTellsWhenTheOtherEndIsGone) {
  Call call;
  call.caller.Ring();
  EXPECT_TRUE(BecomesReady(call.answerer));
  EXPECT_TRUE(call.answerer.Silence());
  EXPECT_FALSE(IsReadyWithin(call.answerer, {}));

  call.caller = LocalSocket();
  EXPECT_TRUE(BecomesReady(call.answerer));
  EXPECT_FALSE(call.answerer.Silence());
  call.answerer.Ring();  // A SIGPIPE would end the test.
}

TEST(LocalSocket, HangingUpEndsAWaitAtBothEnds) {
  const Call call;
  call.caller.HangUp();
  EXPECT_TRUE(BecomesReady(call.caller));
  EXPECT_TRUE(BecomesReady(call.answerer));
}

TEST(LocalSocket, ANameEndsWithItsListener) {
  const std::string name = Call().name;
  EXPECT_FALSE(std::filesystem::exists(LocalSocketPath(name)));
  EXPECT_THAT(ErrorOf([&] { LocalSocket::Dial(name); }, ErrorKind::kFailed),
              testing::StartsWith("cannot open a local socket"));
  EXPECT_EQ(ErrorOf([] { LocalSocket::Listen(std::string(200, 'a')); }, ErrorKind::kFailed),
            "a local socket's name is too long");
}

}  // namespace
}  // namespace lockstep
