#pragma once

#include <sys/socket.h>

#include "kernels/base/os/descriptor.h"

// Calls that make descriptors which no child inherits. After a failure, errno says why.
namespace lockstep {

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

// Both ends block.
Pipe OpenPipe();

// These two never block.
Descriptor OpenStreamSocket(int family);
Descriptor AcceptCaller(const Descriptor& listener);

// As recvmsg, for a message that brings one descriptor at most.
ssize_t ReceiveWithDescriptor(const Descriptor& socket, msghdr& message);

}  // namespace lockstep
