#include "kernels/base/os/local_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <limits>

#include "kernels/base/os/local_names.h"
#include "kernels/base/os/openers.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

Descriptor OpenLocal(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) throw Failure("a local socket's name is too long");
  path.copy(address.sun_path, path.size());
  Descriptor opened = OpenStreamSocket(AF_UNIX);
  if (!opened.is_open() || attach(opened.number(), reinterpret_cast<const sockaddr*>(&address),
                                  offsetof(sockaddr_un, sun_path) + path.size()) != 0) {
    throw SystemFailure("cannot open a local socket");
  }
  return opened;
}

bool IsOwnUser(const Descriptor& connection) {
#ifdef __APPLE__
  uid_t user = 0;
  gid_t group = 0;
  return getpeereid(connection.number(), &user, &group) == 0 && user == geteuid();
#else
  ucred peer = {};
  socklen_t size = sizeof(peer);
  return getsockopt(connection.number(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
#endif
}

// A message of one number, with room for one descriptor.
struct Envelope {
  int32_t number = 0;
  iovec data = {&number, sizeof(number)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr message = {.msg_iov = &data,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = sizeof(control)};
};

}  // namespace

void LocalSocket::RemoveFile::operator()(const std::string* path) const {
  unlink(path->c_str());
  delete path;
}

std::string LocalSocket::Domain() {
  return absl::StrCat(BootId(), "/", LocalNameSpace(), "/", geteuid());
}

LocalSocket LocalSocket::Listen(const std::string& name) {
  const std::string path = LocalSocketPath(name);
  LocalSocket listener(OpenLocal(path, bind));
  if (path.front() != '\0') listener.file_.reset(new std::string(path));
  if (listen(listener.descriptor_.number(), SOMAXCONN) != 0)
    throw SystemFailure("cannot listen locally");
  return listener;
}

LocalSocket LocalSocket::Dial(const std::string& name) {
  Descriptor opened = OpenLocal(LocalSocketPath(name), connect);
  if (!IsOwnUser(opened)) throw Failure("its local socket belongs to another user");
  return LocalSocket(std::move(opened));
}

std::vector<size_t> LocalSocket::Await(std::span<const LocalSocket* const> sockets,
                                       std::chrono::milliseconds most) {
  std::vector<pollfd> watched;
  for (const LocalSocket* one : sockets) watched.push_back({one->descriptor_.number(), POLLIN});
  poll(watched.data(), watched.size(),
       static_cast<int>(std::clamp<int64_t>(most.count(), 0, std::numeric_limits<int>::max())));
  std::vector<size_t> ready;
  for (size_t i = 0; i < watched.size(); ++i) {
    if (watched[i].revents != 0) ready.push_back(i);
  }
  return ready;
}

std::optional<LocalSocket> LocalSocket::Accept() const {
  while (true) {
    Descriptor caller = AcceptCaller(descriptor_);
    if (caller.is_open() && IsOwnUser(caller)) return LocalSocket(std::move(caller));
    if (caller.is_open()) continue;
    if (errno == EAGAIN || errno == ECONNABORTED) return std::nullopt;
    throw SystemFailure("cannot accept a local connection");
  }
}

void LocalSocket::Greet(int32_t number, const Descriptor& gift) const {
  Envelope envelope = {number};
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.message);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int given = gift.number();
  std::memcpy(CMSG_DATA(rights), &given, sizeof(given));
  if (sendmsg(descriptor_.number(), &envelope.message, MSG_NOSIGNAL) != sizeof(number))
    throw SystemFailure("cannot send a descriptor");
}

std::optional<LocalSocket::Greeting> LocalSocket::TakeGreeting() const {
  Envelope envelope;
  const ssize_t size = ReceiveWithDescriptor(descriptor_, envelope.message);
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.message);
  if (size != sizeof(envelope.number) || rights == nullptr || rights->cmsg_type != SCM_RIGHTS)
    throw Failure("a local connection brought no descriptor");
  int given = -1;
  std::memcpy(&given, CMSG_DATA(rights), sizeof(given));
  return Greeting{envelope.number, Descriptor(given)};
}

void LocalSocket::Ring() const { send(descriptor_.number(), "", 1, MSG_NOSIGNAL); }

bool LocalSocket::Silence() const {
  std::array<char, 64> rings = {};
  const ssize_t size = recv(descriptor_.number(), rings.data(), rings.size(), 0);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

void LocalSocket::HangUp() const { shutdown(descriptor_.number(), SHUT_RDWR); }

}  // namespace lockstep
