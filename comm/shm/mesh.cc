#include "comm/shm/mesh.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/base/os/threads.h"

namespace lockstep {
namespace {

// A wait spins first, since a peer that is running answers within a microsecond. Then, if the core
// has nothing else to do for this rank, it stays awake but gives way: waking from sleep takes as
// long as moving a megabyte.
constexpr int kSpins = 200;
constexpr std::chrono::milliseconds kStayAwake(5);

}  // namespace

ShmMesh::ShmMesh(int rank, int size, Neighbourhood neighbourhood)
    : rank_(rank),
      neighbourhood_(std::move(neighbourhood)),
      slot_bytes_(neighbourhood_.neighbours.empty() ? Mesh::message_bytes()
                                                    : neighbourhood_.inbox.slot_bytes()),
      link_of_(size) {
  // An inbox has its rings in the order of its owner's neighbours.
  const std::map<int, Neighbour>& neighbours = neighbourhood_.neighbours;
  const auto lower = static_cast<size_t>(
      std::ranges::count_if(neighbours, [&](const auto& other) { return other.first < rank; }));
  links_.reserve(neighbours.size());
  for (const auto& [peer, neighbour] : neighbours) {
    link_of_[peer] = &links_.emplace_back(
        Link{peer, &neighbour, neighbour.inbox.RingOf(peer < rank ? lower - 1 : lower),
             neighbourhood_.inbox.RingOf(links_.size())});
  }
}

void ShmMesh::Send(int peer, std::span<const std::byte> bytes) {
  if (!bytes.empty()) link_of_[peer]->sends.push_back(bytes);
}

void ShmMesh::Receive(int peer, std::span<std::byte> bytes) {
  if (!bytes.empty()) link_of_[peer]->receives.emplace_back(bytes.data(), bytes.size());
}

const std::byte* ShmMesh::Borrow(int peer, std::span<std::byte> room) {
  Link& link = *link_of_[peer];
  if (room.empty() || room.size() > slot_bytes_) return Mesh::Borrow(peer, room);
  link.receives.emplace_back(nullptr, room.size());
  return link.in.SlotFor(link.received + 1).data();
}

void ShmMesh::Finish(Clock::time_point deadline) {
  const std::scoped_lock lock(finishing_);
  Advance();  // The peers wait for this more than for their slots.
  int idle = 0;
  Clock::time_point idle_since;
  while (FirstBusy() != nullptr) {
    if (Advance()) {
      idle = 0;
    } else if (idle < kSpins) {
      PauseSpinning();
      if (++idle == kSpins) idle_since = Clock::now();
    } else if (is_awaited_.load(std::memory_order_relaxed) &&
               Clock::now() - idle_since < kStayAwake) {
      std::this_thread::yield();
    } else {
      Sleep(deadline);
    }
  }
}

void ShmMesh::Close() {
  is_closed_ = true;
  for (const auto& [peer, neighbour] : neighbourhood_.neighbours) {
    neighbour.to.HangUp();
    neighbour.from.HangUp();
  }
  const std::scoped_lock lock(finishing_);
}

bool ShmMesh::Advance() {
  if (is_closed_) throw Failure("worker ", rank_, " has left its group");
  bool has_moved = false;
  for (Link& link : links_) has_moved = Push(link) || has_moved;
  for (Link& link : links_) has_moved = Pull(link) || has_moved;
  return has_moved;
}

bool ShmMesh::Push(Link& link) const {
  if (link.sends.empty()) return false;
  if (link.sent - link.known_taken == Inbox::kSlots) link.known_taken = link.out.taken();
  if (link.sent - link.known_taken == Inbox::kSlots) return false;
  std::span<const std::byte>& left = link.sends.front();
  const size_t bytes = std::min(left.size(), slot_bytes_);
  Inbox::Slot& slot = link.out.SlotFor(++link.sent);
  std::memcpy(slot.data(), left.data(), bytes);
  slot.bytes_left = left.size();
  slot.number = link.sent;
  Wake(link);
  left = left.subspan(bytes);
  if (left.empty()) link.sends.erase(link.sends.begin());
  return true;
}

bool ShmMesh::Pull(Link& link) const {
  if (link.receives.empty()) return false;
  ReturnSlots(link);  // One may have been borrowed.
  Inbox::Slot& slot = link.in.SlotFor(link.received + 1);
  if (slot.number != link.received + 1) return false;
  ++link.received;
  auto& [to, left] = link.receives.front();
  if (slot.bytes_left != left)
    throw Lost(link, absl::StrCat("it sent ", slot.bytes_left, " bytes where ", left, " were due"));
  const size_t bytes = std::min(left, slot_bytes_);
  if (to != nullptr) {
    std::memcpy(to, slot.data(), bytes);
    to += bytes;
    ReturnSlots(link);
  }
  left -= bytes;
  if (left == 0) link.receives.erase(link.receives.begin());
  return true;
}

void ShmMesh::ReturnSlots(Link& link) {
  if (std::exchange(link.returned, link.received) == link.received) return;
  link.in.taken() = link.received;
  Wake(link);
}

// Either the peer sees what was just stored before it sleeps, or this sees that it does.
void ShmMesh::Wake(const Link& link) {
  std::atomic<bool>& asleep = link.neighbour->inbox.asleep();
  if (asleep && asleep.exchange(false)) link.neighbour->to.Ring();
}

const ShmMesh::Link* ShmMesh::FirstBusy() const {
  const auto busy = std::ranges::find_if(links_, &Link::is_busy);
  return busy == links_.end() ? nullptr : &*busy;
}

void ShmMesh::Sleep(Clock::time_point deadline) {
  std::atomic<bool>& asleep = neighbourhood_.inbox.asleep();
  asleep = true;
  if (!Advance()) {
    std::vector<Link*> alive;
    std::vector<const LocalSocket*> bells;
    for (Link& link : links_) {
      // All that a peer sent before it went has been taken by now.
      if (link.is_gone && link.is_busy()) throw Lost(link, "it has left the group");
      if (link.is_gone) continue;
      alive.push_back(&link);
      bells.push_back(&link.neighbour->from);
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) throw Lost(*FirstBusy(), "no answer before the collective's deadline");
    for (const size_t rung : LocalSocket::Await(bells, left))
      alive[rung]->is_gone = !bells[rung]->Silence();
  }
  asleep = false;
}

Error ShmMesh::Lost(const Link& link, std::string_view why) const {
  return Failure("worker ", rank_, " lost worker ", link.peer, ": ", why, " (on one host)");
}

}  // namespace lockstep
