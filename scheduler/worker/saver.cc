#include "scheduler/worker/saver.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/base/file/atomic_file.h"
#include "kernels/base/os/threads.h"
#include "kernels/device.h"

namespace lockstep {

SaveTimes::SaveTimes(const proto::Checkpoint& keys, const proto::Command::Train& start)
    : every_(ParseInterval(keys.every()).value_or(Interval())),
      keep_every_(keys.keep_every()),
      keeps_best_(keys.keep_best()),
      best_(start.has_best_eval_loss() ? start.best_eval_loss() : HUGE_VAL),
      last_saved_(Clock::now() - std::chrono::round<Clock::duration>(
                                     std::chrono::duration<double>(start.seconds_since_save()))) {}

bool SaveTimes::IsTimeUp() const {
  return every_.seconds &&
         Clock::now() - last_saved_ >= std::chrono::duration<double>(*every_.seconds);
}

bool SaveTimes::IsDueAfter(int64_t step) const {
  return step == agreed_ || (every_.steps && step % *every_.steps == 0) ||
         (keep_every_ > 0 && step % keep_every_ == 0);
}

bool SaveTimes::IsNewBest(double eval_loss) {
  const bool is_best = keeps_best_ && eval_loss < best_;
  if (is_best) best_ = eval_loss;
  return is_best;
}

void SaveTimes::NoteSaved(int64_t step) {
  if (agreed_ == step) agreed_.reset();
  last_saved_ = Clock::now();
}

Saver::Saver(const proto::Work& work, const StateLayout& live, int rank, Replica& replica,
             Uplink& uplink)
    : prefix_(work.checkpoint_prefix()),
      rank_(rank),
      pieces_(PiecesOf(live, rank)),
      replica_(replica),
      uplink_(uplink) {
  for (const ShardPiece& piece : pieces_) {
    piece_of_[piece.tensor.name] = offsets_.size() - 1;
    offsets_.push_back(offsets_.back() + piece.tensor.type.bytes());
  }
  constexpr int64_t kBufferBytes = kSafetensorsChunkBytes + AtomicFile::kDirectBlockBytes;
  has_room_ = offsets_.back() + kBufferBytes <= work.spare_bytes();
}

void Saver::Start(const proto::Report::Saved& what, const std::stop_token& stop) {
  AwaitWrite(stop);
  try {
    if (has_room_ && !copy_) copy_ = AllocateHostMemory(offsets_.back(), kBufferAlignment);
  } catch (const Error&) {
    has_room_ = false;
  }
  if (!copy_) return Write(what, stop);
  auto* const bytes = static_cast<std::byte*>(copy_.get());
  for (size_t i = 0; i < pieces_.size(); ++i)
    ReadLive(pieces_[i], 0, {bytes + offsets_[i], bytes + offsets_[i + 1]});
  writer_ = std::jthread([this, what, bytes](const std::stop_token& own_stop) {
    StopPreemptingOnWake();
    const auto read_copy = [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
      std::copy_n(bytes + offsets_[piece_of_.at(name)] + offset, to.size(), to.begin());
    };
    WriteFrom(read_copy, what, own_stop);
  });
}

void Saver::Write(const proto::Report::Saved& what, const std::stop_token& stop) {
  AwaitWrite(stop);
  const auto read_live = [&](const std::string& name, int64_t offset, std::span<std::byte> to) {
    ReadLive(pieces_[piece_of_.at(name)], offset, to);
  };
  WriteFrom(read_live, what, stop);
}

void Saver::ReadLive(const ShardPiece& piece, int64_t offset, std::span<std::byte> to) const {
  replica_.ReadState(piece.tensor.name, piece.live_offset + offset, to);
}

void Saver::WriteFrom(const TensorSource& source, proto::Report::Saved what,
                      const std::stop_token& stop) const {
  const auto unless_stopped = [&](const std::string& name, int64_t offset,
                                  std::span<std::byte> to) {
    if (stop.stop_requested()) throw Error(ErrorKind::kAborted, "the job ended first");
    source(name, offset, to);
  };
  try {
    const FileDigest digest =
        WriteShard(absl::StrCat(prefix_, what.step()), rank_, pieces_, unless_stopped, has_room_);
    what.set_size(digest.size);
    what.set_checksum(digest.checksum);
  } catch (const std::exception& error) {
    if (stop.stop_requested()) return;
    what.set_error(error.what());
  }
  proto::Report report;
  *report.mutable_saved() = std::move(what);
  uplink_.Send(std::move(report));
}

void Saver::AwaitWrite(const std::stop_token& stop) {
  if (!writer_.joinable()) return;
  const std::stop_callback abort(
      stop, [source = writer_.get_stop_source()]() mutable { source.request_stop(); });
  writer_.join();
}

}  // namespace lockstep
