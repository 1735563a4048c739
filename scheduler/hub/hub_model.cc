#include "scheduler/hub/hub_model.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "engine/formats/stored_array.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/os/descriptor.h"
#include "kernels/base/os/system_error.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int kHubTries = 4;

// Names from the user and from the hub both become paths.
bool IsPlainName(std::string_view name) {
  constexpr size_t kLongest = 200;
  return !name.empty() && name.size() <= kLongest && name.front() != '.' &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

bool ArePlainNames(std::string_view path) {
  return std::ranges::all_of(std::vector<std::string_view>(absl::StrSplit(path, '/')), IsPlainName);
}

bool IsCommit(std::string_view text) {
  return text.size() == 40 && std::ranges::all_of(text, absl::ascii_isxdigit);
}

bool IsThere(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// A cache that cannot be written still serves what it has.
void Remember(const fs::path& path, std::string_view text) try {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  ReplaceFile(path, text);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

HubModel::HubModel(std::string name, const std::string& revision) : name_(std::move(name)) {
  if (!ArePlainNames(name_))
    throw BadInput(QuoteFileText(name_),
                   " is neither a folder nor a model's name, such as org/model");
  if (!ArePlainNames(revision)) throw BadInput(QuoteFileText(revision), " cannot be a revision");
  std::string cache = HubVariable("HF_HUB_CACHE");
  if (cache.empty()) cache = HubHome() + "/hub";
  const std::string own = "/models--" + absl::StrReplaceAll(name_, {{"/", "--"}});
  root_ = fs::absolute(cache).string() + own;
  locks_ = cache + "/.locks" + own;
  const std::string offline = absl::AsciiStrToLower(HubVariable("HF_HUB_OFFLINE"));
  if (bool is_set = false; offline == "on" || (absl::SimpleAtob(offline, &is_set) && is_set))
    why_offline_ = "HF_HUB_OFFLINE is set";
  commit_ = IsCommit(revision) ? revision : Resolve(revision);
}

std::string HubModel::Resolve(const std::string& revision) {
  const std::string reference = root_ + "/refs/" + revision;
  std::string cached;
  std::ifstream(reference) >> cached;
  if (!why_offline_.empty()) {
    if (!IsCommit(cached)) throw BadInput(name_, " is not in ", root_, ", and ", why_offline_);
    return cached;
  }
  const HubFile remote =
      client_.Describe(name_, revision, "config.json", IsCommit(cached) ? 1 : kHubTries);
  if (IsPassing(remote.reply) && IsCommit(cached)) {
    why_offline_ =
        absl::StrCat(client_.origin(), " cannot be reached (", FaultOf(remote.reply), ")");
    std::cerr << absl::StrCat("warning: ", why_offline_, ", so ", name_, " comes from the cache\n");
    return cached;
  }
  if (remote.reply.status != 200 || !IsCommit(remote.commit)) Refuse(remote, revision);
  if (remote.commit != cached) Remember(reference, remote.commit);
  return remote.commit;
}

bool HubModel::IsCached(const std::string& file) const { return IsThere(folder() + "/" + file); }

bool HubModel::Fetch(const std::string& file) const try {
  if (IsCached(file)) return true;
  const std::string absence = absl::StrCat(root_, "/.no_exist/", commit_, "/", file);
  if (IsThere(absence)) return false;
  if (!why_offline_.empty()) return false;
  const HubFile remote = client_.Describe(name_, commit_, file, kHubTries);
  if (remote.reply.status == 404 && file != "config.json") {
    Remember(absence, "");
    return false;
  }
  if (remote.reply.status != 200 || IsPassing(remote.reply) || !IsPlainName(remote.etag))
    Refuse(remote, commit_);
  Store(remote, file);
  return true;
} catch (const fs::filesystem_error& error) {
  throw BadInput("cannot keep ", name_, " in ", root_, ": ", error.code().message(),
                 ". Set HF_HOME to a folder that can be written");
}

void HubModel::Require(const std::string& file) const {
  if (Fetch(file)) return;
  if (why_offline_.empty()) throw BadInput(name_, " has no ", file);
  throw BadInput(name_, "'s ", file, " is not in ", root_, ", and ", why_offline_);
}

bool HubModel::Has(const std::string& file) const {
  return IsCached(file) ||
         (why_offline_.empty() && client_.Describe(name_, commit_, file, 1).reply.status == 200);
}

void HubModel::Store(const HubFile& remote, const std::string& file) const {
  for (const std::string& needed : {root_ + "/blobs", folder(), locks_})
    fs::create_directories(needed);
  const std::string lock_path = absl::StrCat(locks_, "/", remote.etag, ".lock");
  const Descriptor lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock.is_open()) throw SystemFailure("cannot write ", lock_path);
  flock(lock.number(), LOCK_EX);
  const std::string blob = root_ + "/blobs/" + remote.etag;
  if (!IsThere(blob)) {
    client_.Download(remote, name_ + "/" + file, blob + ".incomplete");
    SyncToDisk(blob + ".incomplete");
    fs::rename(blob + ".incomplete", blob);
  }
  if (IsCached(file)) return;
  const std::string link = folder() + "/" + file;
  fs::remove(link);
  std::error_code has_no_links;
  fs::create_symlink("../../blobs/" + remote.etag, link, has_no_links);
  if (has_no_links) fs::copy_file(blob, link);
}

void HubModel::Refuse(const HubFile& remote, const std::string& revision) const {
  const HttpReply& reply = remote.reply;
  const std::string code = reply.Header("x-error-code");
  const char* sign_in = client_.has_token() ? "check that HF_TOKEN may read it" : "set HF_TOKEN";
  if (IsPassing(reply)) {
    throw Failure("cannot reach ", client_.origin(), " for ", name_, ": ", FaultOf(reply),
                  ". Check the network and HF_ENDPOINT, or set model.from to a folder");
  }
  if (reply.status == 200) throw Failure(client_.origin(), " does not answer as a model hub does");
  if (code == "RevisionNotFound") throw BadInput(name_, " has no revision ", revision);
  if (code == "EntryNotFound")
    throw BadInput(name_, " has no config.json, so it is no model of transformers");
  if (code == "GatedRepo" || reply.status == 403) {
    throw BadInput(name_, " is gated or not served (", FaultOf(reply),
                   "). Accept its terms on its page on "
                   "the hub, and ",
                   sign_in);
  }
  throw BadInput("there is no folder ", name_, ", and ", client_.origin(), " has no such model (",
                 FaultOf(reply), "). Check the name, and if it is private or gated, ", sign_in);
}

}  // namespace lockstep
