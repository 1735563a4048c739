#include "scheduler/rpc/daemon_server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>

#include <future>
#include <mutex>
#include <utility>

#include "kernels/base/error.h"
#include "proto/daemon.grpc.pb.h"
#include "scheduler/rpc/grpc_links.h"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kNewsInterval(25);

using OrderStream = grpc::ServerReaderWriter<proto::News, proto::Order>;

void RelayUntilHangUp(HostedJob& job, OrderStream& stream) {
  constexpr size_t kMostVacancies = 1024;
  std::mutex mutex;
  std::vector<proto::Vacancy> vacancies;
  const auto take_vacancies = [&] {
    const std::scoped_lock lock(mutex);
    return std::exchange(vacancies, {});
  };
  const std::future<void> hung_up = std::async(std::launch::async, [&] {
    for (proto::Order later; stream.Read(&later);) {
      const std::scoped_lock lock(mutex);
      if (later.has_vacancy() && vacancies.size() < kMostVacancies)
        vacancies.push_back(later.vacancy());
    }
  });
  for (bool last = false; !last;) {
    last = hung_up.wait_for(kNewsInterval) == std::future_status::ready;
    for (const proto::Vacancy& vacancy : take_vacancies()) job.Vacate(vacancy);
    for (const proto::News& news : job.TakeNews()) stream.Write(news);
  }
}

}  // namespace

class DaemonServer::Impl final : public proto::Daemon::Service {
 public:
  Impl(Endpoint where, const std::optional<Certificates>& tls, DaemonService& service)
      : service_(service), address_(std::move(where)) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.RegisterService(this)
        .SetMaxReceiveMessageSize(kLargestMessage)
        .SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostCalls));
    server_ = StartServer(builder, address_, tls);
    server_->GetHealthCheckService()->SetServingStatus(proto::Daemon::service_full_name(), true);
  }

  ~Impl() override { server_->Shutdown(std::chrono::system_clock::now()); }

  grpc::Status Describe(grpc::ServerContext* /*context*/, const proto::DescribeRequest* /*request*/,
                        proto::Host* host) override {
    *host = service_.Describe();
    return grpc::Status::OK;
  }

  grpc::Status Run(grpc::ServerContext* /*context*/, OrderStream* stream) override {
    proto::Order order;
    if (!stream->Read(&order))
      return {grpc::StatusCode::INVALID_ARGUMENT, "no order that can be read came"};
    try {
      RelayUntilHangUp(*service_.Start(order), *stream);
    } catch (const Error& error) {
      const bool refused = error.kind() == ErrorKind::kBadInput;
      return {refused ? grpc::StatusCode::INVALID_ARGUMENT : grpc::StatusCode::INTERNAL,
              error.what()};
    }
    return grpc::Status::OK;
  }

  const Endpoint& address() const { return address_; }
  grpc::Server& server() { return *server_; }

 private:
  DaemonService& service_;
  Endpoint address_;
  std::unique_ptr<grpc::Server> server_;
};

DaemonServer::DaemonServer(const Endpoint& where, const std::optional<Certificates>& tls,
                           DaemonService& service)
    : impl_(std::make_unique<Impl>(where, tls, service)) {}

DaemonServer::~DaemonServer() = default;

const Endpoint& DaemonServer::address() const { return impl_->address(); }

void DaemonServer::ReportClosing() { impl_->server().GetHealthCheckService()->Shutdown(); }

}  // namespace lockstep
