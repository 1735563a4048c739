#include "scheduler/rpc/grpc_links.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <algorithm>
#include <cstdlib>

#include "absl/log/globals.h"
#include "absl/strings/match.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

// It is never undone: gRPC's last shutdown waits for its threads, and exit need not.
void StartGrpc() {
  [[maybe_unused]] static const bool kStarted = [] {
    AllowManyConnections();
    grpc_init();
    // It would print each failed handshake, and a probe of the port is one.
    if (std::getenv("GRPC_VERBOSITY") == nullptr)
      absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
    return true;
  }();
}

}  // namespace

std::shared_ptr<grpc::Channel> OpenChannel(const Endpoint& to,
                                           const std::optional<Certificates>& tls,
                                           std::chrono::milliseconds patience) {
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // Proxy variables apply even to loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);     // They would keep a copy of each message.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (const auto limit = static_cast<int>(patience.count()); limit > 0) {
    constexpr int kLongestPause = 10'000;
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, std::min(limit, kLongestPause));
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, limit);
    arguments.SetInt("grpc.http2.ping_timeout_ms", limit);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (tls) {
    credentials = grpc::SslCredentials({tls->authority, tls->key, tls->certificate});
    arguments.SetSslTargetNameOverride(kCertifiedName);
  }
  const char* scheme = absl::StrContains(to.host, ':') ? "ipv6:" : "ipv4:";
  return grpc::CreateCustomChannel(scheme + ToString(to), credentials, arguments);
}

std::unique_ptr<grpc::Server> StartServer(grpc::ServerBuilder& builder, Endpoint& where,
                                          const std::optional<Certificates>& tls) {
  StartGrpc();
  CheckCanListen(where);
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::InsecureServerCredentials();
  if (tls) {
    grpc::SslServerCredentialsOptions options(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.pem_root_certs = tls->authority;
    options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
    credentials = grpc::SslServerCredentials(options);
  }
  int port = 0;
  std::unique_ptr<grpc::Server> server =
      builder.AddListeningPort(ToString(where), credentials, &port)
          .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)  // Or two servers share a port silently.
          .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0)
          .BuildAndStart();
  if (!server || port == 0) throw BadInput("cannot listen on ", ToString(where));
  where.port = port;
  return server;
}

std::string ExplainRefusal(const grpc::Status& status, bool has_certificates) {
  const std::string& message = status.error_message();
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED)
    return "it took the connection, but did not answer in time";
  if (status.error_code() == grpc::StatusCode::UNIMPLEMENTED)
    return "another kind of server is there";
  if (status.error_code() != grpc::StatusCode::UNAVAILABLE) return message;
  if (!has_certificates) {
    return "it closed the connection, as it does if it needs a certificate. Set cluster.tls_dir to "
           "the cluster's certificates";
  }
  if (absl::StrContainsIgnoreCase(message, "verify failed") ||
      absl::StrContains(message, "VERIFY_FAILED"))
    return "its certificate is not this cluster's. Give both ends the same folder from trainctl "
           "certs";
  return "the TLS handshake failed. Either it runs without --tls-dir, or it does not accept this "
         "certificate. Give both ends the same folder from trainctl certs";
}

}  // namespace lockstep
