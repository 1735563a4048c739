#include "scheduler/rpc/client.h"

#include "kernels/base/error.h"
#include "proto/control.grpc.pb.h"
#include "scheduler/rpc/grpc_links.h"
#include "scheduler/rpc/token.h"

namespace lockstep {
namespace {

class GrpcWorkerChannel final : public WorkerChannel {
 public:
  GrpcWorkerChannel(const Endpoint& address, const Credentials& credentials,
                    std::chrono::milliseconds patience)
      : address_(ToString(address)),
        has_certificates_(credentials.tls.has_value()),
        stub_(proto::Control::NewStub(OpenChannel(address, credentials.tls, patience))) {
    context_.AddMetadata(kTokenMetadata, credentials.token);
    stream_ = stub_->Join(&context_);
  }

  bool Read(proto::Command& command) override {
    const bool read = stream_->Read(&command);
    was_welcomed_ = was_welcomed_ || context_.GetServerInitialMetadata().contains(kWelcomeMetadata);
    return read;
  }
  bool Write(const proto::Report& report) override { return stream_->Write(report); }
  void HangUp() override { stream_->WritesDone(); }

  Error WhyEnded() override {
    const grpc::Status status = stream_->Finish();
    if (!was_welcomed_) {
      return BadInput("the coordinator at ", address_,
                      " refused this worker: ", ExplainRefusal(status, has_certificates_));
    }
    return Failure("lost the coordinator at ", address_, ": ",
                   status.ok() ? "it ended the call" : status.error_message());
  }

 private:
  std::string address_;
  bool has_certificates_;
  bool was_welcomed_ = false;
  std::unique_ptr<proto::Control::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<proto::Report, proto::Command>> stream_;
};

}  // namespace

std::unique_ptr<WorkerChannel> DialCoordinator(const Endpoint& address,
                                               const Credentials& credentials,
                                               std::chrono::milliseconds patience) {
  return std::make_unique<GrpcWorkerChannel>(address, credentials, patience);
}

}  // namespace lockstep
