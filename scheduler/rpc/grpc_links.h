#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "kernels/base/os/network.h"
#include "scheduler/rpc/certificates.h"

// How every channel and server is set up. With certificates, each end must show one of the
// cluster's.
namespace lockstep {

// `to` has an address for its host. Calls fail once the server has been silent for `patience`,
// unless that is zero.
std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& to,
                                           const std::optional<Certificates>& tls,
                                           std::chrono::milliseconds patience = {});

// Fills in the port if it is 0. Throws kBadInput if it cannot listen there.
std::unique_ptr<grpc::Server> StartServer(grpc::ServerBuilder& builder, Endpoint& where,
                                          const std::optional<Certificates>& tls);

// Why a server that took the connection would not take a call, and what to do.
std::string ExplainRefusal(const grpc::Status& status, bool has_certificates);

}  // namespace lockstep
