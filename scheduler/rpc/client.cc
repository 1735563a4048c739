#include "scheduler/rpc/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "kernels/base/error.h"
#include "proto/control.grpc.pb.h"
#include "scheduler/rpc/token.h"

namespace lockstep {
namespace {

class GrpcWorkerChannel final : public WorkerChannel {
 public:
  GrpcWorkerChannel(const std::string& address, const std::string& token) : address_(address) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // Proxy variables apply even to loopback.
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);     // They would keep a copy of each report.
    stub_ = proto::Control::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
    context_.AddMetadata(kTokenMetadata, token);
    stream_ = stub_->Join(&context_);
  }

  bool Read(proto::Command& command) override { return stream_->Read(&command); }
  bool Write(const proto::Report& report) override { return stream_->Write(report); }
  void HangUp() override { stream_->WritesDone(); }

  [[noreturn]] void ThrowEnd() override {
    const grpc::Status status = stream_->Finish();
    if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
      throw BadInput("the coordinator at ", address_,
                     " refused this worker: ", status.error_message());
    }
    throw Failure("lost the coordinator at ", address_, ": ",
                  status.ok() ? "it ended the call" : status.error_message());
  }

 private:
  std::string address_;
  std::unique_ptr<proto::Control::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<proto::Report, proto::Command>> stream_;
};

}  // namespace

std::unique_ptr<WorkerChannel> DialCoordinator(const std::string& address,
                                               const std::string& token) {
  return std::make_unique<GrpcWorkerChannel>(address, token);
}

}  // namespace lockstep
