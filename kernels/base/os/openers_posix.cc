// Each takes two calls, so a child that another thread starts between them does inherit it.
#include <fcntl.h>

#include <array>
#include <cstring>

#include "kernels/base/os/openers.h"

namespace lockstep {
namespace {

int KeptFromChildren(int descriptor) {
  if (descriptor >= 0) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

Descriptor NeverBlocking(int descriptor) {
  if (descriptor >= 0) fcntl(descriptor, F_SETFL, O_NONBLOCK);
  return Descriptor(descriptor);
}

}  // namespace

Pipe OpenPipe() {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) return {Descriptor(), Descriptor()};
  return {Descriptor(KeptFromChildren(ends[0])), Descriptor(KeptFromChildren(ends[1]))};
}

Descriptor OpenStreamSocket(int family) {
  return NeverBlocking(KeptFromChildren(socket(family, SOCK_STREAM, 0)));
}

Descriptor AcceptCaller(const Descriptor& listener) {
  return NeverBlocking(KeptFromChildren(accept(listener.number(), nullptr, nullptr)));
}

ssize_t ReceiveWithDescriptor(const Descriptor& socket, msghdr& message) {
  const ssize_t size = recvmsg(socket.number(), &message, 0);
  const cmsghdr* rights = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int given = -1;
    std::memcpy(&given, CMSG_DATA(rights), sizeof(given));
    KeptFromChildren(given);
  }
  return size;
}

}  // namespace lockstep
