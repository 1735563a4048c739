#include "scheduler/rpc/server.h"

#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "kernels/base/error.h"
#include "proto/control.grpc.pb.h"
#include "scheduler/rpc/grpc_links.h"
#include "scheduler/rpc/token.h"

namespace lockstep {
namespace serving {

using Reactor = grpc::ServerBidiReactor<proto::Report, proto::Command>;

class Connection;

// What the calls share with the coordinator's thread.
struct Switchboard {
  std::function<void()> wake;
  std::mutex mutex;  // Guards what follows, and every connection.
  ConnectionId last_id = 0;
  std::map<ConnectionId, Connection*> open;
  std::vector<Incoming> inbox;
};

// gRPC owns both kinds of reactor until it calls OnDone.
class Refusal final : public Reactor {
 public:
  Refusal() { Finish({grpc::StatusCode::UNAUTHENTICATED, "its token is not this job's"}); }
  void OnDone() override { delete this; }
};

class Connection final : public Reactor {
 public:
  explicit Connection(Switchboard& board) : board_(board) {
    const std::scoped_lock lock(board_.mutex);
    id_ = ++board_.last_id;
    board_.open[id_] = this;
    StartSendInitialMetadata();
    StartRead(&report_);
  }

  // The caller holds the switchboard's mutex.
  void Queue(std::shared_ptr<const proto::Command> command) {
    unsent_.push_back(std::move(command));
    if (unsent_.size() == 1) StartWrite(unsent_.front().get());
  }

  void OnReadDone(bool ok) override {
    {
      const std::scoped_lock lock(board_.mutex);
      if (ok) {
        board_.inbox.push_back({id_, std::move(report_)});
        StartRead(&report_);
      } else {
        board_.inbox.push_back({id_, std::nullopt});
        board_.open.erase(id_);
        closed_ = true;
        if (unsent_.empty()) Finish(grpc::Status::OK);
      }
    }
    board_.wake();
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(board_.mutex);
    unsent_.pop_front();
    if (!ok || closed_) unsent_.clear();
    if (!unsent_.empty()) StartWrite(unsent_.front().get());
    if (closed_) Finish(grpc::Status::OK);
  }

  void OnDone() override { delete this; }

 private:
  Switchboard& board_;
  ConnectionId id_ = 0;
  proto::Report report_;
  std::deque<std::shared_ptr<const proto::Command>> unsent_;  // The first is being written.
  bool closed_ = false;
};

}  // namespace serving

class ControlServer::Impl final : public proto::Control::CallbackService {
 public:
  Impl(Endpoint where, const Credentials& credentials, std::function<void()> wake)
      : token_(credentials.token), address_(std::move(where)) {
    board_.wake = std::move(wake);
    grpc::ServerBuilder builder;
    server_ = StartServer(builder.RegisterService(this), address_, credentials.tls);
  }

  ~Impl() override { server_->Shutdown(std::chrono::system_clock::now()); }

  serving::Reactor* Join(grpc::CallbackServerContext* context) override {
    const auto given = context->client_metadata().find(kTokenMetadata);
    if (given == context->client_metadata().end() ||
        !TokenMatches({given->second.data(), given->second.size()}, token_)) {
      return new serving::Refusal;
    }
    context->AddInitialMetadata(kWelcomeMetadata, "1");
    return new serving::Connection(board_);
  }

  const Endpoint& address() const { return address_; }
  serving::Switchboard& board() { return board_; }

 private:
  std::string token_;
  Endpoint address_;
  serving::Switchboard board_;
  std::unique_ptr<grpc::Server> server_;
};

ControlServer::ControlServer(const Endpoint& where, const Credentials& credentials,
                             std::function<void()> wake)
    : impl_(std::make_unique<Impl>(where, credentials, std::move(wake))) {}

ControlServer::~ControlServer() = default;

const Endpoint& ControlServer::address() const { return impl_->address(); }

std::vector<Incoming> ControlServer::Take() {
  serving::Switchboard& board = impl_->board();
  const std::scoped_lock lock(board.mutex);
  return std::exchange(board.inbox, {});
}

void ControlServer::Send(ConnectionId to, std::shared_ptr<const proto::Command> command) {
  serving::Switchboard& board = impl_->board();
  const std::scoped_lock lock(board.mutex);
  const auto connection = board.open.find(to);
  if (connection != board.open.end()) connection->second->Queue(std::move(command));
}

}  // namespace lockstep
