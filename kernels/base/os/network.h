#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct sockaddr_storage;  // NOLINT(readability-identifier-naming): the system's.

// Names, addresses and routes. An "address" is numeric: IPv4 or IPv6, with no port.
namespace lockstep {

inline constexpr const char* kLoopback = "127.0.0.1";
inline constexpr const char* kEveryAddress = "::";  // For listening. It takes IPv4 too.

struct Endpoint {
  std::string host;  // A name or an address.
  int port = 0;

  bool operator==(const Endpoint&) const = default;
};

// Reads "node-a:7070", "[::1]:7070", or ":7070" for every address. Throws kBadInput.
Endpoint ParseEndpoint(std::string_view text, std::optional<int> default_port = std::nullopt);
std::string ToString(const Endpoint& endpoint);

bool IsAddress(const std::string& host);
bool IsLoopback(const std::string& address);

// IPv4 first. Throws kFailed if the name has none.
std::vector<std::string> Resolve(const std::string& host);

// Those of this host that others might reach. Its own name's comes first.
std::vector<std::string> OwnAddresses();
// Throws kBadInput, naming the interfaces that this host has.
std::string AddressOfInterface(const std::string& name);

struct Route {
  std::string local;  // This host's end.
  Endpoint remote;    // With an address for its host.
};

// Finds the first candidate that accepts a connection. They are tried side by side, so one that is
// silent costs little. Throws kFailed with each one's fault.
Route FindRoute(std::span<const Endpoint> candidates, std::chrono::nanoseconds limit);
// The same, again and again until the limit: a name may not resolve yet, or a server not listen.
Route AwaitRoute(std::span<const Endpoint> candidates, std::chrono::nanoseconds limit);

// Throws kBadInput with the system's reason, which gRPC keeps to itself.
void CheckCanListen(const Endpoint& endpoint);

// Makes this process's TCP connections to or from those listeners fail once the other host has
// acknowledged nothing for that long. It reaches sockets that a library keeps to itself.
void LimitSilence(const std::vector<sockaddr_storage>& listeners, std::chrono::milliseconds limit);

// Raises the soft limit on open descriptors to the hard one. Each peer takes a socket.
void AllowManyConnections();

}  // namespace lockstep
