#include "scheduler/checkpoint/archive.h"

#include <cmath>
#include <filesystem>
#include <ranges>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/os/process.h"
#include "scheduler/checkpoint/shard_files.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinishedPrefix = ".partial-";

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    names.push_back(entry->path().filename());
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw BadInput("cannot list ", folder, ": ", error.message());
  return names;
}

std::optional<int64_t> StepInName(std::string_view name) {
  int64_t step = 0;
  const bool is_one = absl::ConsumePrefix(&name, "step-") && absl::SimpleAtoi(name, &step) &&
                      name == absl::StrCat(step);
  return is_one ? std::optional(step) : std::nullopt;
}

void CheckSizes(const std::string& folder, const Manifest& manifest) {
  for (int rank = 0; rank < std::ssize(manifest.files); ++rank) {
    const std::string path = ShardPath(folder, rank);
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    if (error == std::errc::no_such_file_or_directory)
      throw DamagedCheckpoint(path + " is missing");
    if (error) throw BadInput("cannot read ", path, ": ", error.message());
    if (const int64_t written = manifest.files[rank].size; std::cmp_not_equal(size, written))
      throw DamagedCheckpoint(absl::StrCat(path, " has ", size, " of its ", written, " bytes"));
  }
}

void Rename(const std::string& from, const std::string& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) throw Failure("cannot rename ", from, " to ", to, ": ", error.message());
}

// Its own name keeps a worker that has outlived its generation from writing into it.
std::string NewStagingPrefix(const std::string& folder) {
  return absl::StrCat(folder, "/", kUnfinishedPrefix, RandomToken().substr(0, 12), "-");
}

void RemoveQuietly(const std::string& folder) {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

}  // namespace

CheckpointArchive::CheckpointArchive(std::string folder, Retention retention)
    : folder_(std::move(folder)),
      retention_(retention),
      staging_prefix_(NewStagingPrefix(folder_)) {
  for (const std::string& name : NamesIn(folder_)) {
    const std::optional<int64_t> step = StepInName(name);
    if (!step) continue;
    try {
      const Manifest manifest = ReadManifest(FolderOf(*step));
      if (manifest.summary.step != *step)
        throw DamagedCheckpoint(
            absl::StrCat(FolderOf(*step), " holds step ", manifest.summary.step));
      CheckSizes(FolderOf(*step), manifest);
      sound_[*step] = manifest.summary;
    } catch (const DamagedCheckpoint& error) {
      damaged_[*step] = error.what();
    }
  }
}

std::optional<CheckpointSummary> CheckpointArchive::newest() const {
  return sound_.empty() ? std::nullopt : std::optional(sound_.rbegin()->second);
}

std::vector<int64_t> CheckpointArchive::steps() const {
  std::vector<int64_t> steps;
  steps.reserve(sound_.size());
  for (const auto& [step, summary] : sound_) steps.push_back(step);
  return steps;
}

std::optional<int64_t> CheckpointArchive::BestStep() const {
  std::optional<int64_t> best;
  for (const auto& [step, summary] : sound_) {
    if (summary.eval_loss && (!best || summary.eval_loss < sound_.at(*best).eval_loss)) best = step;
  }
  return best;
}

std::optional<double> CheckpointArchive::best_eval_loss() const {
  const std::optional<int64_t> best = BestStep();
  return best ? sound_.at(*best).eval_loss : std::nullopt;
}

std::string CheckpointArchive::FolderOf(int64_t step) const {
  return absl::StrCat(folder_, "/step-", step);
}

void CheckpointArchive::Open(Warner warn) {
  warn_ = std::move(warn);
  std::error_code error;
  fs::create_directory(folder_, error);
  if (error) throw Failure("cannot make ", folder_, ": ", error.message());
  RemoveUnfinished();
  for (const auto& [step, why] : std::exchange(damaged_, {})) SetAside(step, why);
}

// Training will come to that step again, and needs the name.
void CheckpointArchive::SetAside(int64_t step, const std::string& why) {
  sound_.erase(step);
  std::string aside;
  std::error_code ignored;
  for (int number = 1; aside.empty() || fs::exists(fs::symlink_status(aside, ignored)); ++number)
    aside = absl::StrCat(FolderOf(step), ".damaged-", number);
  Rename(FolderOf(step), aside);
  warn_(absl::StrCat("the checkpoint of step ", step, " is damaged, and is skipped: ", why,
                     ". It is kept as ", aside));
}

void CheckpointArchive::StartGeneration() {
  pending_.clear();
  RemoveUnfinished();
  staging_prefix_ = NewStagingPrefix(folder_);
}

void CheckpointArchive::Expect(const CheckpointSummary& run, const StateLayout& live,
                               int64_t last_step) {
  expected_ = {run, LayoutInFiles(live)};
  last_step_ = last_step;
}

bool CheckpointArchive::OnSaved(int rank, const proto::Report::Saved& saved) {
  const int64_t step = saved.step();
  pending_[step][rank] = saved;
  if (std::ssize(pending_[step]) < expected_.layout.mesh.ranks()) return false;
  last_tried_ = step;
  try {
    Publish(pending_.extract(step).mapped());
  } catch (const Error& error) {
    RemoveQuietly(absl::StrCat(staging_prefix_, step));
    const std::optional<CheckpointSummary> last = newest();
    warn_(absl::StrCat("step ", step, " was not saved: ", error.what(), ". ",
                       last ? absl::StrCat("The last checkpoint is of step ", last->step)
                            : "The run has no checkpoint"));
    return false;
  }
  Prune();
  return true;
}

void CheckpointArchive::Publish(const std::map<int, proto::Report::Saved>& shards) {
  Manifest manifest = expected_;
  const proto::Report::Saved& first = shards.begin()->second;
  CheckpointSummary& summary = manifest.summary;
  summary.step = first.step();
  summary.is_final = summary.step == last_step_;
  summary.eval_loss.reset();
  if (first.has_eval_loss() && std::isfinite(first.eval_loss()))
    summary.eval_loss = first.eval_loss();
  for (const auto& [rank, shard] : shards) {
    if (!shard.error().empty()) throw Failure("worker ", rank, ": ", shard.error());
    manifest.files.push_back({shard.size(), shard.checksum()});
  }
  const std::string staging = absl::StrCat(staging_prefix_, summary.step);
  // Adding a name makes a network file system forget which others it has found missing.
  AtomicFile file(absl::StrCat(staging, "/", kManifestName));
  CheckSizes(staging, manifest);
  file.Append(ManifestJson(manifest));
  file.PublishNew();
  Rename(staging, FolderOf(summary.step));
  SyncToDisk(folder_);
  sound_[summary.step] = summary;
}

void CheckpointArchive::Prune() {
  const std::optional<int64_t> best = retention_.keep_best ? BestStep() : std::nullopt;
  std::vector<int64_t> unwanted;
  int newer = 0;
  for (const auto& [step, summary] : std::views::reverse(sound_)) {
    const bool is_milestone = retention_.keep_every && step % *retention_.keep_every == 0;
    if (newer++ >= retention_.keep && !summary.is_final && !is_milestone && step != best)
      unwanted.push_back(step);
  }
  for (const int64_t step : unwanted) {
    sound_.erase(step);
    // It loses its name first, so that a kill cannot leave it looking damaged.
    const std::string doomed = absl::StrCat(staging_prefix_, "old-", step);
    std::error_code error;
    fs::rename(FolderOf(step), doomed, error);
    if (error && error != std::errc::no_such_file_or_directory)
      warn_(absl::StrCat("cannot remove ", FolderOf(step), ": ", error.message()));
    RemoveQuietly(doomed);
  }
}

void CheckpointArchive::RemoveUnfinished() const try {
  for (const std::string& name : NamesIn(folder_)) {
    if (name.starts_with(kUnfinishedPrefix)) RemoveQuietly(absl::StrCat(folder_, "/", name));
  }
} catch (const Error& error) {
  warn_(error.what());
}

}  // namespace lockstep
