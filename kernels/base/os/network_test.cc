#include "kernels/base/os/network.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <net/if.h>
#include <unistd.h>

#include <array>

#include "kernels/base/file/test_folder.h"

namespace lockstep {
namespace {

// A loopback port of the test's own, which refuses connections until it is opened.
class Port {
 public:
  Port() {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(socket_, reinterpret_cast<sockaddr*>(&address), size), 0);
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
    endpoint.port = ntohs(address.sin_port);
  }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { close(socket_); }

  void Open() const { listen(socket_, 8); }

  Endpoint endpoint = {kLoopback};

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
};

TEST(Endpoint, ReadsBackWhatItPrints) {
  for (const char* text : {"node-a.lab:7070", "10.0.0.1:1", "[fd00::1]:65535", "[::]:0"})
    EXPECT_EQ(ToString(ParseEndpoint(text)), text);
  EXPECT_EQ(ParseEndpoint(":80"), (Endpoint{kEveryAddress, 80}));
  EXPECT_EQ(ParseEndpoint("a", 5), (Endpoint{"a", 5}));
  EXPECT_EQ(ParseEndpoint("[::1]", 5), (Endpoint{"::1", 5}));
}

TEST(Endpoint, RefusesAnythingElse) {
  for (const char* text : {"", "a", "a:", "a:b", "a:65536", "a:-1", "::1:80", "[a]:80", "a b:80",
                           "--help:80", "unix:/tmp/a:80", "http://a:80", "a\n:80"}) {
    EXPECT_THAT(ErrorOf([&] { ParseEndpoint(text); }), testing::HasSubstr("is not HOST:PORT"))
        << text;
  }
}

TEST(Address, OnlyAnAddressCanBeLoopback) {
  for (const char* address : {"127.0.0.1", "127.0.1.1", "::1"}) EXPECT_TRUE(IsLoopback(address));
  for (const char* other : {"127.example", "0.0.0.0", "::", "10.0.0.1"})
    EXPECT_FALSE(IsLoopback(other));
}

TEST(Route, LeadsToTheFirstCandidateThatListens) {
  const Port closed;
  const Port first;
  const Port second;
  first.Open();
  second.Open();
  const Route route = FindRoute(std::vector{closed.endpoint, first.endpoint, second.endpoint},
                                std::chrono::minutes(1));
  EXPECT_EQ(route.remote, first.endpoint);
  EXPECT_EQ(route.local, kLoopback);
  EXPECT_EQ(ErrorOf([&] { AwaitRoute({&closed.endpoint, 1}, std::chrono::milliseconds(300)); },
                    ErrorKind::kFailed),
            ToString(closed.endpoint) + ": Connection refused");
}

TEST(Listening, ABusyPortAndAMissingInterfaceAreNamed) {
  const Port busy;
  busy.Open();
  EXPECT_THAT(ErrorOf([&] { CheckCanListen(busy.endpoint); }),
              testing::HasSubstr("already in use"));
  std::array<char, IF_NAMESIZE> loopback{};
  ASSERT_NE(if_indextoname(1, loopback.data()), nullptr);
  EXPECT_EQ(AddressOfInterface(loopback.data()), kLoopback);
  EXPECT_THAT(ErrorOf([] { AddressOfInterface("none0"); }),
              testing::ContainsRegex("none0.*It has.* lo"));
}

}  // namespace
}  // namespace lockstep
