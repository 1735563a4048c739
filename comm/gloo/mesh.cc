#include "comm/gloo/mesh.h"

#include <algorithm>
#include <future>
#include <limits>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gloo/transport/context.h"
#include "gloo/transport/tcp/address.h"
#include "gloo/transport/tcp/device.h"
#include "kernels/base/error.h"
#include "kernels/base/os/network.h"
#include "kernels/base/os/signals.h"
#include "kernels/base/os/threads.h"

namespace lockstep {
namespace {

using std::chrono::milliseconds;

// A message's slot is its size, because Gloo ends the process when a message is larger than its
// receive. Ranks that disagree then meet the deadline instead. No message is empty.
constexpr uint64_t kUnusedSlot = 0;

// Gloo waits five times this for a pair to connect, and nothing can abort that wait.
constexpr milliseconds kConnectTimeout = std::chrono::seconds(6);

// Gloo's event thread spins while another thread holds a pair's lock. If it has just pushed that
// thread off the core, it spins for a whole time slice, and a message of any size takes
// milliseconds. It inherits its policy from the thread that makes the device.
std::shared_ptr<gloo::transport::Device> MakeDevice(const std::string& address) {
  const auto make = [&] {
    StopPreemptingOnWake();
    return gloo::transport::tcp::CreateDevice(address.c_str());
  };
  return std::async(std::launch::async, make).get();
}

// Gloo's message without the source location that starts it.
std::string_view GlooCause(const std::exception& error) {
  const std::string_view text = error.what();
  const size_t end = text.find("] ");
  return text.starts_with('[') && end != std::string_view::npos ? text.substr(end + 2) : text;
}

// Gloo reports a closed pair before a transfer that ended just ahead of it, as a peer's last one
// does. Asked again, it reports the transfer.
template <typename Wait>
void AwaitTransfer(const Wait& wait, GlooMesh::Clock::time_point deadline) {
  const auto left = [&] {
    return std::max(milliseconds(1),
                    std::chrono::ceil<milliseconds>(deadline - GlooMesh::Clock::now()));
  };
  bool done = false;
  try {
    done = wait(left());
  } catch (const std::exception&) {
    if (GlooMesh::Clock::now() >= deadline) {
      throw std::runtime_error("no answer before the collective's deadline");
    }
    done = wait(left());
  }
  if (!done) throw std::runtime_error("the group was closed");
}

}  // namespace

template <typename Action>
void GlooMesh::WithPeer(int peer, const char* trouble, const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {  // Not all of Gloo's derive from gloo::Exception.
    throw Failure("worker ", rank_, " ", trouble, " worker ", peer, ": ", GlooCause(error),
                  " (between ", peers_[rank_].address, " and ", peers_[peer].address, ")");
  }
}

GlooMesh::GlooMesh(const GroupOptions& options, Store& store)
    : rank_(options.rank), peers_(options.size) {
  IgnoreWriteSignals();
  const auto key = [&](int rank) { return absl::StrCat(options.key_prefix, "/gloo/", rank); };
  peers_[rank_].address = options.address;
  store.Set(key(rank_), absl::StrCat(options.address, " ", Listen(options)));
  // A late rank is awaited in the store, where the wait can be aborted, before any pair's timeout.
  std::vector<std::string> published(size());
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank_) continue;
    std::tie(peers_[peer].address, published[peer]) =
        std::pair<std::string, std::string>(absl::StrSplit(store.Get(key(peer)), ' '));
  }
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != rank_) WithPeer(peer, "cannot reach", [&] { ConnectTo(peer, published[peer]); });
  }
  if (options.longest_silence > milliseconds()) LimitSilence(listeners_, options.longest_silence);
}

GlooMesh::~GlooMesh() = default;

// Returns the address of each pair, by rank, in hexadecimal with commas between.
std::string GlooMesh::Listen(const GroupOptions& options) {
  std::vector<std::string> addresses(size());
  try {
    context_ = MakeDevice(options.address)->createContext(rank_, size());
    context_->setTimeout(std::min(kConnectTimeout, options.deadline));
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank_) continue;
      const std::vector<char> bytes = context_->createPair(peer)->address().bytes();
      listeners_.push_back(gloo::transport::tcp::Address(bytes).getSockaddr());
      addresses[peer] = absl::BytesToHexString({bytes.data(), bytes.size()});
    }
  } catch (const std::exception& error) {
    throw Failure("worker ", rank_, " cannot listen on ", options.address, ": ", GlooCause(error));
  }
  return absl::StrJoin(addresses, ",");
}

void GlooMesh::ConnectTo(int peer, std::string_view pairs) {
  const std::vector<std::string_view> addresses = absl::StrSplit(pairs, ',');
  std::string address;
  if (addresses.size() != peers_.size() || !absl::HexStringToBytes(addresses[rank_], &address)) {
    throw std::runtime_error("it joined a group of another size");
  }
  const std::vector<char> bytes(address.begin(), address.end());
  listeners_.push_back(gloo::transport::tcp::Address(bytes).getSockaddr());
  context_->getPair(peer)->connect(bytes);
  // One buffer spans all memory, with addresses for offsets, so it lasts as long as the pair.
  peers_[peer].memory = context_->createUnboundBuffer(nullptr, std::numeric_limits<size_t>::max());
  // A failed pair tells only the buffers with a transfer that has yet to start. Without this one,
  // which never does, a peer that dies in mid-message would hold us until the deadline.
  peers_[peer].memory->recv(peer, kUnusedSlot, 0, 0);
}

void GlooMesh::Send(int peer, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  WithPeer(peer, "lost", [&] {
    peers_[peer].memory->send(peer, bytes.size(), reinterpret_cast<size_t>(bytes.data()),
                              bytes.size());
  });
  ++peers_[peer].sends;
}

void GlooMesh::Receive(int peer, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  WithPeer(peer, "lost", [&] {
    peers_[peer].memory->recv(peer, bytes.size(), reinterpret_cast<size_t>(bytes.data()),
                              bytes.size());
  });
  ++peers_[peer].receives;
}

void GlooMesh::Finish(Clock::time_point deadline) {
  for (int rank = 0; rank < size(); ++rank) {
    Peer& peer = peers_[rank];
    WithPeer(rank, "lost", [&] {
      for (; peer.receives > 0; --peer.receives) {
        AwaitTransfer([&](milliseconds left) { return peer.memory->waitRecv(left); }, deadline);
      }
      for (; peer.sends > 0; --peer.sends) {
        AwaitTransfer([&](milliseconds left) { return peer.memory->waitSend(left); }, deadline);
      }
    });
  }
}

void GlooMesh::Close() {
  for (int peer = 0; peer < size(); ++peer) {
    if (peer == rank_) continue;
    peers_[peer].memory->abortWaitRecv();
    peers_[peer].memory->abortWaitSend();
    context_->getPair(peer)->close();
  }
}

}  // namespace lockstep
