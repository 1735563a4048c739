#pragma once

#include <string_view>

#include "kernels/base/error.h"

namespace lockstep {

template <typename Message>
Message ParseFromCoordinator(std::string_view bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) {
    throw Failure("cannot read the coordinator's ", message.GetTypeName(),
                  ". Are trainctl and traind from the same build?");
  }
  return message;
}

}  // namespace lockstep
