#include <fcntl.h>

#include <array>

#include "kernels/base/os/openers.h"

namespace lockstep {

Pipe OpenPipe() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {Descriptor(), Descriptor()};
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor OpenStreamSocket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

Descriptor AcceptCaller(const Descriptor& listener) {
  return Descriptor(accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

ssize_t ReceiveWithDescriptor(const Descriptor& socket, msghdr& message) {
  return recvmsg(socket.number(), &message, MSG_CMSG_CLOEXEC);
}

}  // namespace lockstep
