#include "comm/shm/neighbours.h"

#include <algorithm>
#include <list>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "kernels/base/error.h"
#include "kernels/base/os/process.h"
#include "kernels/base/os/shared_memory.h"

namespace lockstep {
namespace {

// All have published by then, so only a frozen rank is late.
constexpr std::chrono::milliseconds kMeetingTimeout = std::chrono::seconds(30);

class Meeting {
 public:
  Meeting(const GroupOptions& options, Store& store) : options_(options), store_(store) {}

  Neighbourhood Run() {
    const std::map<int, std::string> names = FindNames();
    if (names.empty()) return {};
    for (const auto& [rank, name] : names) {
      try {
        Neighbour& neighbour = result_.neighbours[rank];
        neighbour.to = LocalSocket::Dial(name);
        neighbour.to.Greet(options_.rank, memory_);
      } catch (const Error& error) {
        throw CannotReach(rank, error.what());
      }
      unheard_.insert(rank);
    }
    result_.inbox = InboxIn(memory_);
    HearAll();
    return std::move(result_);
  }

 private:
  std::string KeyOf(int rank) const { return absl::StrCat(options_.key_prefix, "/shm/", rank); }

  Error CannotReach(int rank, std::string_view why) const {
    return Failure("worker ", options_.rank, " cannot reach worker ", rank, " on its host: ", why);
  }

  Inbox InboxIn(const Descriptor& memory) const {
    return {MapSharedMemory(memory, Inbox::BytesFor(options_.size)), options_.size,
            result_.neighbours.size()};
  }

  // The names of the neighbours' sockets.
  std::map<int, std::string> FindNames() {
    const std::string own_name = "lockstep-" + RandomToken();
    std::string domain;
    try {
      memory_ = MakeSharedMemory(Inbox::BytesFor(options_.size));
      listener_ = LocalSocket::Listen(own_name);
      domain = LocalSocket::Domain();
    } catch (const Error& error) {
      if (options_.warn) {
        options_.warn(absl::StrCat("gradients go over Gloo on ", HostName(),
                                   ", which is slower than shared memory: ", error.what()));
      }
    }
    store_.Set(KeyOf(options_.rank), absl::StrCat(domain, " ", own_name));
    std::map<int, std::string> names;
    for (int rank = 0; rank < options_.size && !domain.empty(); ++rank) {
      if (rank == options_.rank) continue;
      const std::pair<std::string, std::string> entry =
          absl::StrSplit(store_.Get(KeyOf(rank)), ' ');
      if (entry.first == domain) names[rank] = entry.second;
    }
    return names;
  }

  void HearAll() {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + std::min(kMeetingTimeout, options_.deadline);
    std::list<LocalSocket> callers;
    std::optional<int> gone;
    while (true) {
      while (std::optional<LocalSocket> caller = listener_.Accept())
        callers.push_back(*std::move(caller));
      for (auto caller = callers.begin(); caller != callers.end();)
        caller = Hear(*caller) ? callers.erase(caller) : std::next(caller);
      if (unheard_.empty()) return;
      if (gone && unheard_.contains(*gone)) throw CannotReach(*gone, "it has left");
      if (Clock::now() >= deadline) throw CannotReach(*unheard_.begin(), "it does not answer");

      // Nothing comes back over a socket that this rank dialled, unless its other end is gone.
      std::vector<const LocalSocket*> watched;
      watched.reserve(unheard_.size() + callers.size() + 1);
      for (const int rank : unheard_) watched.push_back(&result_.neighbours[rank].to);
      for (const LocalSocket& caller : callers) watched.push_back(&caller);
      watched.push_back(&listener_);
      const std::vector<size_t> ready = LocalSocket::Await(
          watched, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
      if (!ready.empty() && ready.front() < unheard_.size())
        gone = *std::next(unheard_.begin(), static_cast<ptrdiff_t>(ready.front()));
    }
  }

  bool Hear(LocalSocket& caller) {
    const std::optional<LocalSocket::Greeting> greeting = caller.TakeGreeting();
    if (!greeting) return false;
    if (unheard_.erase(greeting->number) > 0) {
      Neighbour& neighbour = result_.neighbours[greeting->number];
      neighbour.inbox = InboxIn(greeting->gift);
      neighbour.from = std::move(caller);
    }
    return true;
  }

  const GroupOptions& options_;
  Store& store_;
  Descriptor memory_;
  LocalSocket listener_;
  std::set<int> unheard_;
  Neighbourhood result_;
};

}  // namespace

Neighbourhood MeetNeighbours(const GroupOptions& options, Store& store) {
  return options.size == 1 ? Neighbourhood() : Meeting(options, store).Run();
}

}  // namespace lockstep
