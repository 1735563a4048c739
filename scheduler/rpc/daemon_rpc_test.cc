#include <gmock/gmock.h>
#include <grpcpp/generic/generic_stub.h>

#include <future>

#include "kernels/base/file/test_folder.h"
#include "scheduler/rpc/daemon_client.h"
#include "scheduler/rpc/daemon_server.h"
#include "scheduler/rpc/grpc_links.h"

namespace lockstep {
namespace {

class DaemonRpc : public testing::Test, private DaemonService {
 protected:
  // Sends any bytes to any method, and returns the answer's.
  std::string Call(const std::string& method, const std::string& bytes,
                   grpc::StatusCode expected) const {
    grpc::GenericStub stub(OpenChannel(server_.address(), std::nullopt));
    grpc::ClientContext context;
    const grpc::Slice request_bytes(bytes);
    const grpc::ByteBuffer request(&request_bytes, 1);
    grpc::ByteBuffer response;
    std::promise<grpc::Status> done;
    stub.UnaryCall(&context, method, {}, &request, &response,
                   [&](const grpc::Status& status) { done.set_value(status); });
    const grpc::Status status = done.get_future().get();
    EXPECT_EQ(status.error_code(), expected) << method << ": " << status.error_message();
    grpc::Slice answer;
    return response.DumpToSingleSlice(&answer).ok() ? std::string(answer.begin(), answer.end())
                                                    : "";
  }

  std::string NameOfHost() const {
    return DaemonClient(server_.address(), std::nullopt).Describe(std::chrono::minutes(1)).name();
  }

  DaemonServer server_{{kLoopback}, std::nullopt, *this};

 private:
  proto::Host Describe() override {
    proto::Host host;
    host.set_name("node-a");
    return host;
  }
  std::unique_ptr<HostedJob> Start(const proto::Order& order) override {
    throw BadInput("no room for ", order.job());
  }
};

TEST_F(DaemonRpc, ServesTheStandardHealthCheck) {
  const auto health = [&] {
    return Call("/grpc.health.v1.Health/Check", "", grpc::StatusCode::OK);
  };
  EXPECT_EQ(health(), "\x08\x01");  // status: SERVING
  server_.ReportClosing();
  EXPECT_EQ(health(), "\x08\x02");  // status: NOT_SERVING
}

TEST_F(DaemonRpc, AMalformedOrOversizedMessageGetsAnErrorAndTheServerLivesOn) {
  const std::string oversized(DaemonServer::kLargestMessage + 1, 'x');
  Call("/lockstep.proto.Daemon/Describe", "\xff\xff\xff", grpc::StatusCode::INTERNAL);
  Call("/lockstep.proto.Daemon/Describe", oversized, grpc::StatusCode::RESOURCE_EXHAUSTED);
  Call("/lockstep.proto.Daemon/Run", "\xff\xff\xff", grpc::StatusCode::INVALID_ARGUMENT);
  Call("/lockstep.proto.Daemon/Run", oversized, grpc::StatusCode::RESOURCE_EXHAUSTED);
  Call("/lockstep.proto.Daemon/Shell", "", grpc::StatusCode::UNIMPLEMENTED);
  EXPECT_EQ(NameOfHost(), "node-a");
}

TEST_F(DaemonRpc, ARefusalReachesTheCallerAsBadInput) {
  std::promise<Error> refusal;
  DaemonClient client(server_.address(), std::nullopt);
  proto::Order order;
  order.set_job("big");
  client.Run(order,
             {[](const proto::News&) {}, [&](const Error& error) { refusal.set_value(error); }});
  EXPECT_EQ(ErrorOf([&] { throw refusal.get_future().get(); }), "no room for big");
}

}  // namespace
}  // namespace lockstep
