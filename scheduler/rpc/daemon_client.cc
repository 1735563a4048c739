#include "scheduler/rpc/daemon_client.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "proto/daemon.grpc.pb.h"
#include "scheduler/rpc/grpc_links.h"

namespace lockstep {

class DaemonClient::Impl final : public grpc::ClientBidiReactor<proto::Order, proto::News> {
 public:
  Impl(const Endpoint& address, const std::optional<Certificates>& tls)
      : has_certificates_(tls.has_value()),
        stub_(proto::Daemon::NewStub(OpenChannel(address, tls))) {}

  ~Impl() override {
    HangUp();
    context_.TryCancel();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return !open_; });
  }

  proto::Host Describe(std::chrono::nanoseconds limit) {
    grpc::ClientContext context;
    using Clock = std::chrono::system_clock;
    context.set_deadline(Clock::now() + std::chrono::ceil<Clock::duration>(limit));
    proto::Host host;
    const grpc::Status status = stub_->Describe(&context, {}, &host);
    if (!status.ok()) throw BadInput(ExplainRefusal(status, has_certificates_));
    return host;
  }

  void Run(const proto::Order& order, Listener listener) {
    unsent_.push_back(order);
    listener_ = std::move(listener);
    open_ = holding_ = true;
    stub_->async()->Run(&context_, this);
    AddHold();  // Vacate and HangUp write from outside gRPC's callbacks.
    StartWrite(&unsent_.front());
    StartRead(&news_);
    StartCall();
  }

  bool Vacate(const proto::Vacancy& vacancy) {
    const std::scoped_lock lock(mutex_);
    if (!holding_) return false;
    *unsent_.emplace_back().mutable_vacancy() = vacancy;
    if (unsent_.size() == 1) StartWrite(&unsent_.front());
    return true;
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(mutex_);
    if (!ok || !holding_) return;
    unsent_.pop_front();
    if (!unsent_.empty()) StartWrite(&unsent_.front());
  }

  void HangUp() {
    if (!TakeHold(/*on_purpose=*/true)) return;
    StartWritesDone();
    RemoveHold();
  }

  void AwaitEnd(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [this] { return !open_; });
  }

  void OnReadDone(bool ok) override {
    if (ok) {
      listener_.on_news(std::move(news_));
      StartRead(&news_);
    } else if (TakeHold(/*on_purpose=*/false)) {
      RemoveHold();
    }
  }

  void OnDone(const grpc::Status& status) override {
    const std::scoped_lock lock(mutex_);
    if (!hung_up_) {
      const bool refused = status.error_code() == grpc::StatusCode::INVALID_ARGUMENT;
      listener_.on_failure(
          Error(refused ? ErrorKind::kBadInput : ErrorKind::kFailed, status.error_message()));
    }
    open_ = false;
    changed_.notify_all();
  }

 private:
  bool TakeHold(bool on_purpose) {
    const std::scoped_lock lock(mutex_);
    hung_up_ = hung_up_ || on_purpose;
    return std::exchange(holding_, false);
  }

  bool has_certificates_;
  std::unique_ptr<proto::Daemon::Stub> stub_;
  grpc::ClientContext context_;
  proto::News news_;
  Listener listener_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<proto::Order> unsent_;  // The first is being written.
  bool open_ = false;
  bool holding_ = false;
  bool hung_up_ = false;
};

DaemonClient::DaemonClient(const Endpoint& address, const std::optional<Certificates>& tls)
    : impl_(std::make_unique<Impl>(address, tls)) {}

DaemonClient::~DaemonClient() = default;

proto::Host DaemonClient::Describe(std::chrono::nanoseconds limit) {
  return impl_->Describe(limit);
}

void DaemonClient::Run(const proto::Order& order, Listener listener) {
  impl_->Run(order, std::move(listener));
}

bool DaemonClient::Vacate(const proto::Vacancy& vacancy) { return impl_->Vacate(vacancy); }

void DaemonClient::HangUp() { impl_->HangUp(); }

void DaemonClient::AwaitEnd(std::chrono::steady_clock::time_point deadline) {
  impl_->AwaitEnd(deadline);
}

}  // namespace lockstep
