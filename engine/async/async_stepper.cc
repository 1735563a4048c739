#include "engine/async/async_stepper.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <tuple>
#include <utility>

#include "engine/async/hub.h"
#include "engine/async/server.h"
#include "engine/sync/server_ports.h"
#include "kernels/base/error.h"
#include "kernels/base/host_memory.h"
#include "kernels/base/os/threads.h"
#include "proto/plan.pb.h"

namespace lockstep {
namespace {

// Ending a block costs about two steps, and a lost worker costs the job up to a block.
constexpr int64_t kStepsInBlock = 100;

// A port of the replica as the host can reach it: itself, or else a copy.
class PortOnHost {
 public:
  PortOnHost(Replica& replica, const char* name, int64_t bytes)
      : device_(replica.device()), port_(replica.Find(name, bytes)), bytes_(bytes) {
    if (!device_.is_host()) copy_ = AllocateHostMemory(bytes, kBufferAlignment);
  }

  Buffer buffer() const { return copy_ ? Buffer{copy_.get()} : port_; }
  void Fetch() {
    if (copy_) device_.Read(port_, copy());
  }
  void Deliver() {
    if (copy_) device_.Write(port_, copy());
  }

 private:
  std::span<std::byte> copy() const { return {static_cast<std::byte*>(copy_.get()), bytes_}; }

  Device& device_;
  Buffer port_;
  size_t bytes_;
  HostMemory copy_;
};

// The caller's thread takes the replica's turns, and another runs the server while a block is open.
class AsyncStepper final : public Stepper {
 public:
  AsyncStepper(const proto::Servers& plan, Replica& replica, const Groups& groups,
               int64_t most_staleness, int64_t after_step, StepInputs inputs)
      : replica_(replica),
        groups_(groups),
        servers_(groups.Find(kServersGroup)),
        most_staleness_(most_staleness),
        inputs_(std::move(inputs)),
        agreed_(after_step),
        pushed_(replica, port::kPushed, plan.stripe_bytes() * servers_.size()),
        pulled_(replica, port::kPulled, plan.stripe_bytes() * servers_.size()),
        server_(plan, servers_, {pushed_.buffer(), pulled_.buffer()}) {
    replica.Restart();
    server_.LoadFrom(replica);
    if (groups.rank() == 0) hub_.emplace(groups, servers_.size());
  }

  ~AsyncStepper() override {
    if (!serving_.joinable()) return;
    groups_.Abort();
    if (hub_) hub_->Fail(std::make_exception_ptr(Error(ErrorKind::kAborted, "training has ended")));
  }

  bool RunsAheadOf(int64_t /*step*/) const override { return false; }
  int open_steps() const override { return 0; }
  int64_t LastAgreed(int64_t /*finished*/) const override { return agreed_; }

  void Start(int64_t step, Vote vote) override {
    vote_ = vote;
    if (serving_.joinable()) return;
    int64_t last = step;
    while (last - agreed_ < kStepsInBlock && !inputs_.needs_state(last)) ++last;
    if (hub_) hub_->Open(Sequencer(servers_.size(), most_staleness_, step, last));
    serving_ = std::jthread([this] {
      try {
        Serve();
      } catch (...) {
        Tell([&] { error_ = std::current_exception(); });
      }
    });
  }

  FinishedStep Finish() override {
    std::unique_lock lock(mutex_);
    while (true) {
      told_.wait(lock, [this] { return !applied_.empty() || turn_ || error_; });
      if (!applied_.empty()) break;
      if (error_) std::rethrow_exception(error_);
      const Sequencer::Turn turn = std::exchange(turn_, std::nullopt).value();
      lock.unlock();
      Take(turn);
      lock.lock();
    }
    AppliedStep next = applied_.front();
    applied_.pop_front();
    lock.unlock();
    if (next.ends_block) EndBlock(next);
    return next.result;
  }

 private:
  struct AppliedStep {
    int64_t step = 0;
    bool ends_block = false;
    FinishedStep result;
  };

  struct StepSums {
    double loss = 0;
    double norm = 0;
    int64_t samples = 0;
    int64_t staleness = 0;
  };

  int64_t StepOf(int64_t number) const { return (number - 1) / servers_.size() + 1; }
  int PlaceOf(int64_t number) const { return static_cast<int>((number - 1) % servers_.size()); }

  void Take(const Sequencer::Turn& turn) {
    const Batch& batch = inputs_.take(StepOf(turn.share), PlaceOf(turn.share));
    if (turn.likely_next != 0) inputs_.expect(StepOf(turn.likely_next), PlaceOf(turn.likely_next));
    pulled_.Deliver();
    Notice notice = {replica_.StepAs(PlaceOf(turn.share), StepOf(turn.share), batch),
                     batch.range.size()};
    pushed_.Fetch();
    turn_has_ended_.store(true, std::memory_order_release);
    notice.carried = vote_;
    if (hub_) return hub_->Hear(0, notice);
    ImmediateStream stream;
    groups_.Find(HubGroup(groups_.rank()))
        .Run(collective::Broadcast{{&notice}, sizeof(notice), /*root=*/1}, DType::kU8, stream);
  }

  void EndBlock(AppliedStep& last) {
    serving_.join();
    server_.StoreTo(replica_);
    replica_.Synchronize();
    agreed_ = last.step;
    last.result.end = std::chrono::steady_clock::now();
  }

  void Serve() {
    FlushDenormalsToZero();
    PreemptOnWake();
    std::vector<Order> orders(servers_.size());
    ImmediateStream stream;
    for (bool is_over = false; !is_over;) {
      if (hub_) hub_->Decide(orders);
      servers_.Run(
          collective::Broadcast{{orders.data()}, std::ssize(std::as_bytes(std::span(orders)))},
          DType::kU8, stream);
      std::ignore = turn_has_ended_.load(std::memory_order_acquire);
      const auto diverged =
          std::ranges::find(orders, false, [](const Order& order) { return order.notice.applied; });
      if (diverged != orders.end()) {
        const StepResult& last = diverged->notice;
        return Tell(
            [&] { applied_.push_back({.result = {last, std::chrono::steady_clock::now()}}); });
      }
      const std::span<const Order* const> updates = server_.Apply(orders, inputs_.learning_rate);
      server_.SendWeights(orders);
      is_over = !updates.empty() && updates.back()->update.number == orders[0].last_update;
      const Sequencer::Turn& own = orders[groups_.rank()].turn;
      const bool ends_step =
          std::ranges::any_of(updates, std::bind_front(&AsyncStepper::EndsStep, this));
      const auto count = [&] {
        for (const Order* order : updates) Count(*order);
        if (own.share != 0) turn_ = own;
      };
      ends_step || own.share != 0 ? Tell(count) : count();
    }
  }

  bool EndsStep(const Order* order) const { return order->update.number % servers_.size() == 0; }

  // A step's loss and norm are the means over its gradients, weighted by their samples.
  void Count(const Order& order) {
    const auto samples = static_cast<double>(order.notice.samples);
    if (samples > 0) {
      sums_.loss += samples * order.notice.loss;
      sums_.norm += samples * order.notice.grad_norm;
      sums_.samples += order.notice.samples;
      sums_.staleness = std::max(sums_.staleness, order.update.staleness);
    }
    if (!EndsStep(&order)) return;
    const StepSums sums = std::exchange(sums_, {});
    const auto divisor = static_cast<double>(std::max<int64_t>(sums.samples, 1));
    const bool ends_block = order.update.number == order.last_update;
    const StepResult result = {static_cast<float>(sums.loss / divisor),
                               static_cast<float>(sums.norm / divisor), true,
                               ends_block ? order.votes : Vote()};
    applied_.push_back({StepOf(order.update.number),
                        ends_block,
                        {result, std::chrono::steady_clock::now(), sums.samples, sums.staleness}});
  }

  template <typename Change>
  void Tell(const Change& change) {
    {
      const std::scoped_lock lock(mutex_);
      change();
    }
    told_.notify_one();
  }

  Replica& replica_;
  Groups groups_;
  Communicator& servers_;
  int64_t most_staleness_;
  StepInputs inputs_;
  int64_t agreed_;
  Vote vote_;
  PortOnHost pushed_;
  PortOnHost pulled_;
  // Hands those two to the server's thread. The hub's order to use them does come after the turn,
  // but by way of other processes, which neither C++ nor ThreadSanitizer counts.
  std::atomic<bool> turn_has_ended_;
  Server server_;
  std::optional<Hub> hub_;
  StepSums sums_;  // The server's thread's.

  std::mutex mutex_;  // Guards what the server's thread tells the caller's.
  std::condition_variable told_;
  std::deque<AppliedStep> applied_;
  std::optional<Sequencer::Turn> turn_;
  std::exception_ptr error_;
  std::jthread serving_;  // Last, so that it ends first.
};

}  // namespace

void JoinServers(const GroupOptions& job,
                 const std::function<std::unique_ptr<Communicator>(const GroupOptions&)>& connect,
                 Groups& groups) {
  GroupOptions everyone = job;
  everyone.is_in_background = true;
  absl::StrAppend(&everyone.key_prefix, "/", kServersGroup);
  groups.Add(kServersGroup, connect(everyone));
  for (int replica = 1; replica < job.size; ++replica) {
    if (job.rank != 0 && job.rank != replica) continue;
    groups.Add(HubGroup(replica),
               connect(Subgroup(everyone, HubGroup(replica), std::array{0, replica})));
  }
}

std::unique_ptr<Stepper> StepAsynchronously(const proto::Servers& plan, Replica& replica,
                                            const Groups& groups, int64_t most_staleness,
                                            int64_t after_step, StepInputs inputs) {
  return std::make_unique<AsyncStepper>(plan, replica, groups, most_staleness, after_step,
                                        std::move(inputs));
}

}  // namespace lockstep
