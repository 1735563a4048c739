#pragma once

#include <string>

#include "kernels/base/error.h"

namespace lockstep {

template <typename Message>
Message ParseFromCoordinator(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) {
    throw Failure("cannot read the coordinator's ", message.GetTypeName(),
                  ". Are trainctl and traind from the same build?");
  }
  return message;
}

}  // namespace lockstep
