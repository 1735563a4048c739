#include "scheduler/checkpoint/handover.h"

#include <algorithm>
#include <map>
#include <optional>

namespace lockstep {
namespace {

constexpr int64_t kHandoverChunkBytes = int64_t{1} << 20;

// Ranks with the same number have the same shard, and different shards do not overlap. Nothing for
// a rank that has none of the tensor.
std::optional<int> ShardNumber(const StateShards& shards, const Parallelism& mesh, int rank) {
  if (rank < 0 || shards.BytesOn(mesh, rank) == 0) return std::nullopt;
  const MeshPoint at = mesh.PointOf(rank);
  return (shards.over_data ? at.replica : 0) * mesh.tensor +
         (shards.over_tensor.sharded() ? at.part : 0);
}

// By shard: the places in `ranks` that have it.
std::map<int, std::vector<int>> HoldersByShard(const StateShards& shards, const Parallelism& mesh,
                                               const std::vector<int>& ranks) {
  std::map<int, std::vector<int>> holders;
  for (int worker = 0; worker < std::ssize(ranks); ++worker) {
    if (const std::optional<int> shard = ShardNumber(shards, mesh, ranks[worker]))
      holders[*shard].push_back(worker);
  }
  return holders;
}

// Bytes that are consecutive both in a shard of the earlier layout and in one of the new.
struct Stretch {
  int64_t from = 0;
  int64_t to = 0;
  int64_t bytes = 0;
};

std::vector<Stretch> Overlap(const std::vector<ShardRun>& held,
                             const std::vector<ShardRun>& needed) {
  std::vector<Stretch> stretches;
  for (auto a = held.begin(), b = needed.begin(); a != held.end() && b != needed.end();) {
    const int64_t begin = std::max(a->global, b->global);
    const int64_t end = std::min(a->global + a->bytes, b->global + b->bytes);
    if (begin < end)
      stretches.push_back(
          {a->local + begin - a->global, b->local + begin - b->global, end - begin});
    ++(end == a->global + a->bytes ? a : b);
  }
  return stretches;
}

int64_t BytesIn(const std::vector<Stretch>& stretches) {
  int64_t bytes = 0;
  for (const Stretch& stretch : stretches) bytes += stretch.bytes;
  return bytes;
}

// One worker's part in moving one tensor.
class TensorMover {
 public:
  TensorMover(const Handover& handover, const std::string& name, int worker, size_t turn)
      : handover_(handover),
        name_(name),
        from_(handover.from.tensors.at(name)),
        to_(handover.to.tensors.at(name)),
        worker_(worker),
        turn_(turn),
        holders_(HoldersByShard(from_, handover.from.mesh, handover.earlier_ranks)) {}

  void Run(const Handover::Reader& read, const Handover::Writer& write, Communicator* group) const {
    for (int64_t offset = 0; offset < to_.type.bytes(); offset += kHandoverChunkBytes) {
      std::vector<Parcel> sends = Sends(offset);
      std::vector<Parcel> receives = write ? Receives(offset) : std::vector<Parcel>();
      for (Parcel& parcel : sends) Pack(parcel, read);
      for (Parcel& parcel : receives) {
        if (parcel.peer == worker_) Pack(parcel, read);
      }
      Exchange(sends, receives, group);
      for (const Parcel& parcel : receives) Unpack(parcel, write);
    }
  }

 private:
  struct Parcel {
    int peer = 0;
    std::vector<Stretch> stretches;
    std::vector<std::byte> bytes = std::vector<std::byte>(BytesIn(stretches));
  };

  // A worker serves itself if it can. Otherwise the holders take turns.
  int SenderAmong(const std::vector<int>& holders, int receiver) const {
    return std::ranges::binary_search(holders, receiver)
               ? receiver
               : holders[(turn_ + receiver) % holders.size()];
  }

  std::vector<Stretch> Between(int sender, int receiver, int64_t offset) const {
    return Overlap(from_.RunsOn(handover_.from.mesh, handover_.earlier_ranks[sender], offset,
                                kHandoverChunkBytes),
                   to_.RunsOn(handover_.to.mesh, receiver, offset, kHandoverChunkBytes));
  }

  std::vector<Parcel> Sends(int64_t offset) const {
    std::vector<Parcel> parcels;
    const std::optional<int> own =
        ShardNumber(from_, handover_.from.mesh, handover_.earlier_ranks[worker_]);
    for (int peer = 0; own && peer < handover_.to.mesh.ranks(); ++peer) {
      if (peer != worker_ && SenderAmong(holders_.at(*own), peer) == worker_)
        parcels.push_back({peer, Between(worker_, peer, offset)});
    }
    return parcels;
  }

  std::vector<Parcel> Receives(int64_t offset) const {
    std::vector<Parcel> parcels;
    parcels.reserve(holders_.size());
    for (const auto& [shard, holders] : holders_) {
      const int peer = SenderAmong(holders, worker_);
      parcels.push_back({peer, Between(peer, worker_, offset)});
    }
    return parcels;
  }

  void Exchange(std::vector<Parcel>& sends, std::vector<Parcel>& receives,
                Communicator* group) const {
    const auto transfers_of = [this](std::vector<Parcel>& parcels) {
      std::vector<collective::Transfer> transfers;
      for (Parcel& parcel : parcels) {
        if (parcel.peer != worker_ && !parcel.bytes.empty())
          transfers.push_back({parcel.peer, {parcel.bytes.data()}, std::ssize(parcel.bytes)});
      }
      return transfers;
    };
    const std::vector<collective::Transfer> out = transfers_of(sends);
    const std::vector<collective::Transfer> in = transfers_of(receives);
    if (ImmediateStream stream; !out.empty() || !in.empty())
      group->Run(collective::Exchange{out, in}, DType::kU8, stream);
  }

  void Pack(Parcel& parcel, const Handover::Reader& read) const {
    std::span<std::byte> left = parcel.bytes;
    for (const Stretch& stretch : parcel.stretches) {
      read(name_, stretch.from, left.first(stretch.bytes));
      left = left.subspan(stretch.bytes);
    }
  }

  void Unpack(const Parcel& parcel, const Handover::Writer& write) const {
    std::span<const std::byte> left = parcel.bytes;
    for (const Stretch& stretch : parcel.stretches) {
      write(name_, stretch.to, left.first(stretch.bytes));
      left = left.subspan(stretch.bytes);
    }
  }

  const Handover& handover_;
  const std::string& name_;
  const StateShards& from_;
  const StateShards& to_;
  int worker_;
  size_t turn_;
  std::map<int, std::vector<int>> holders_;
};

// Of what a new rank needs of a tensor.
int64_t BytesBrought(const Handover& handover, const std::string& name, int worker) {
  const StateShards& from = handover.from.tensors.at(name);
  const int earlier = handover.earlier_ranks[worker];
  if (earlier < 0) return 0;
  const int64_t all = from.type.bytes();
  return BytesIn(Overlap(from.RunsOn(handover.from.mesh, earlier, 0, all),
                         handover.to.tensors.at(name).RunsOn(handover.to.mesh, worker, 0, all)));
}

}  // namespace

bool HoldAllOf(const StateLayout& layout, const std::vector<int>& ranks) {
  return std::ranges::all_of(layout.tensors, [&](const auto& entry) {
    const StateShards& shards = entry.second;
    int64_t held = 0;
    for (const auto& [shard, holders] : HoldersByShard(shards, layout.mesh, ranks))
      held += shards.BytesOn(layout.mesh, ranks[holders.front()]);
    return held == shards.type.bytes();
  });
}

bool Handover::KeepsItsShards(int worker) const {
  if (earlier_ranks[worker] < 0 || worker >= to.mesh.ranks()) return false;
  return std::ranges::all_of(to.tensors, [&](const auto& entry) {
    const int64_t needed = entry.second.BytesOn(to.mesh, worker);
    return from.tensors.at(entry.first).BytesOn(from.mesh, earlier_ranks[worker]) == needed &&
           BytesBrought(*this, entry.first, worker) == needed;
  });
}

bool Handover::NeedsGroup() const {
  for (int worker = 0; worker < to.mesh.ranks(); ++worker) {
    for (const auto& [name, shards] : to.tensors) {
      if (BytesBrought(*this, name, worker) < shards.BytesOn(to.mesh, worker)) return true;
    }
  }
  return false;
}

void Handover::Run(int worker, const Reader& read, const Writer& write, Communicator* group) const {
  for (size_t turn = 0; const auto& [name, shards] : to.tensors)
    TensorMover(*this, name, worker, turn++).Run(read, write, group);
}

}  // namespace lockstep
