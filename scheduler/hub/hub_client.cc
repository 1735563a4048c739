#include "scheduler/hub/hub_client.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/formats/sha256.h"
#include "kernels/base/os/system_error.h"
#include "kernels/base/os/terminal.h"

namespace lockstep {
namespace {

void PauseBeforeTry(int failures) {
  std::this_thread::sleep_for(std::chrono::milliseconds(250 << std::min(failures, 5)));
}

// Quiet for a small file.
class DownloadProgress {
 public:
  DownloadProgress(std::string title, int64_t size) : title_(std::move(title)), size_(size) {}
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;
  ~DownloadProgress() {
    if (redraws_ && has_shown_) std::cerr << '\n';
  }

  void Show(int64_t done) {
    const auto now = std::chrono::steady_clock::now();
    if (size_ < (1 << 20) || (now < next_ && done < size_)) return;
    next_ = now + std::chrono::milliseconds(redraws_ ? 100 : 5000);
    has_shown_ = true;
    std::cerr << absl::StrCat(redraws_ ? "\r" : "", "Downloading ", title_, ": ", done >> 20,
                              " of ", size_ >> 20, " MiB", redraws_ ? "" : "\n");
  }

 private:
  std::string title_;
  int64_t size_;
  bool redraws_ = TerminalWidth().has_value();
  bool has_shown_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace

std::string HubVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(absl::StripAsciiWhitespace(value));
}

std::string HubHome() {
  for (const auto& [variable, rest] : {std::pair{"HF_HOME", ""},
                                       {"XDG_CACHE_HOME", "/huggingface"},
                                       {"HOME", "/.cache/huggingface"}}) {
    const std::string path = HubVariable(variable);
    if (!path.empty())
      return (path.starts_with("~/") ? HubVariable("HOME") + path.substr(1) : path) + rest;
  }
  throw BadInput("there is no folder to keep models in: set HF_HOME");
}

bool IsPassing(const HttpReply& reply) {
  return !reply.fault.empty() || reply.status >= 500 || reply.status == 429 || reply.status == 408;
}

std::string FaultOf(const HttpReply& reply) {
  return reply.fault.empty() ? absl::StrCat("HTTP ", reply.status) : reply.fault;
}

HubClient::HubClient() : endpoint_(HubVariable("HF_ENDPOINT")), token_(HubVariable("HF_TOKEN")) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  origin_ = OriginOf(endpoint_);
  if (!origin_.starts_with("http"))
    throw BadInput("HF_ENDPOINT must be a URL, such as https://host");
  if (token_.empty()) std::ifstream(HubHome() + "/token") >> token_;
  if (!std::ranges::all_of(token_, absl::ascii_isgraph))
    throw BadInput("HF_TOKEN holds a character that no token has");
}

HttpReply HubClient::Follow(HttpRequest request) const {
  constexpr int kMostRedirects = 10;
  std::string commit;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    request.token = OriginOf(request.url) == origin_ ? token_ : "";
    HttpReply reply = Send(request);
    if (commit.empty()) commit = reply.Header("x-repo-commit");
    reply.headers["x-repo-commit"] = commit;
    if (reply.redirect.empty() || (!request.on_body && reply.headers.contains("x-linked-etag")))
      return reply;
    request.url = reply.redirect;
  }
  return {.fault = "too many redirects"};
}

HubFile HubClient::Describe(const std::string& model, const std::string& revision,
                            const std::string& name, int tries) const {
  HubFile file = {absl::StrCat(endpoint_, "/", model, "/resolve/", EscapedForUrl(revision), "/",
                               EscapedForUrl(name))};
  for (int failures = 0; IsPassing(file.reply = Follow({file.url})) && failures + 1 < tries;)
    PauseBeforeTry(failures++);
  HttpReply& reply = file.reply;
  const bool is_linked = reply.headers.contains("x-linked-etag");
  const bool is_redirect = !reply.redirect.empty();
  if (is_redirect) reply.status = 200;
  file.commit = reply.Header("x-repo-commit");
  file.etag = absl::StripPrefix(reply.Header(is_linked ? "x-linked-etag" : "etag"), "W/");
  std::erase(file.etag, '"');
  if (!absl::SimpleAtoi(reply.Header(is_redirect ? "x-linked-size" : "content-length"), &file.size))
    file.size = -1;
  return file;
}

void HubClient::Download(const HubFile& file, const std::string& title,
                         const std::string& path) const {
  constexpr int kMostFailures = 5;  // In a row, with no progress.
  constexpr size_t kSha256Digits = 64;
  std::ofstream out(path, std::ios::binary | std::ios::app);
  if (!out) throw SystemFailure("cannot write ", path);
  auto have = static_cast<int64_t>(std::filesystem::file_size(path));
  if (file.size < 0 || have > file.size) std::filesystem::resize_file(path, have = 0);
  DownloadProgress progress(title, file.size);
  const auto append = [&](int64_t offset, std::string_view bytes) {
    if (offset < have) std::filesystem::resize_file(path, offset);
    have = offset + std::ssize(bytes);
    if (file.size >= 0 && have > file.size) throw Failure(title, " is longer than the hub said");
    if (!(out << bytes).flush()) throw SystemFailure("cannot write ", path);
    progress.Show(have);
  };
  int64_t furthest = have;
  for (int failures = 0; have != file.size; PauseBeforeTry(failures)) {
    const HttpReply reply = Follow({.url = file.url, .from = have, .on_body = append});
    const bool is_success = reply.status / 100 == 2;
    if (have == file.size || (file.size < 0 && is_success && reply.fault.empty())) break;
    failures = have > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, have);
    if (failures == kMostFailures || !(is_success || IsPassing(reply))) {
      throw Failure("cannot download ", title, " from ", origin_, ": ", FaultOf(reply),
                    ". Another try goes on from byte ", have);
    }
  }
  // A large file's tag is its checksum.
  if (file.etag.size() == kSha256Digits && Sha256OfFile(path) != file.etag) {
    std::filesystem::remove(path);
    throw Failure(title, " does not match its checksum, and was deleted. Try again");
  }
}

}  // namespace lockstep
