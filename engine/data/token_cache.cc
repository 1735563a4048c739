#include "engine/data/token_cache.h"

#include <cstring>
#include <filesystem>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/formats/sha256.h"
#include "engine/text/text_encoder.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/file/disk_cache.h"
#include "kernels/base/os/folder_lock.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// Raise it with any change to the tokens that a text gets, or to how they are stored.
constexpr int kTokenCacheVersion = 2;

// An entry of lines has the tokens, the samples, some texts with zeros between, and then this.
struct LinesTrailer {
  int64_t tokens, samples, text_bytes, highest_token, cut, without_targets, skipped;
};

void AppendIndex(const TokenizedLines& lines, AtomicFile& file) {
  std::vector<std::string> texts = lines.names;
  texts.push_back(
      lines.first_skipped.substr(std::min(lines.path.size(), lines.first_skipped.size())));
  const std::string text = absl::StrJoin(texts, std::string(1, '\0'));
  const TokenizedLines::Sample last =
      lines.samples.empty() ? TokenizedLines::Sample() : lines.samples.back();
  file.Append(AsText(lines.samples));
  file.Append(text);
  file.Append(AsText(std::vector<LinesTrailer>{{last.first + last.tokens, std::ssize(lines.samples),
                                                std::ssize(text), lines.highest_token, lines.cut,
                                                lines.without_targets, lines.skipped}}));
}

TokenizedLines ReadIndex(const std::string& path, const std::string& cached) {
  const SharedBytes file = MapFile(cached);
  std::string_view rest = file.text();
  const auto take_last = [&](uint64_t count, size_t each) {
    if (count > rest.size() / each) throw BadInput(cached, " is damaged. Delete it");
    rest.remove_suffix(count * each);
    return std::string_view(rest.end(), count * each);
  };
  LinesTrailer trailer{};
  std::memcpy(&trailer, take_last(1, sizeof(trailer)).data(), sizeof(trailer));
  TokenizedLines lines = {.path = path,
                          .cached = cached,
                          .names = absl::StrSplit(take_last(trailer.text_bytes, 1), '\0'),
                          .highest_token = static_cast<int32_t>(trailer.highest_token),
                          .cut = trailer.cut,
                          .without_targets = trailer.without_targets,
                          .skipped = trailer.skipped};
  lines.first_skipped = path + lines.names.back();
  lines.names.pop_back();
  const std::string_view samples = take_last(trailer.samples, sizeof(TokenizedLines::Sample));
  lines.samples.resize(trailer.samples);
  std::ranges::copy(samples, reinterpret_cast<char*>(lines.samples.data()));
  take_last(trailer.tokens, sizeof(uint32_t));
  if (!rest.empty()) throw BadInput(cached, " is damaged. Delete it");
  return lines;
}

}  // namespace

TokenCache::TokenCache(const DataConfig& config) : config_(config) {
  if (config.tokenizer.empty()) return;
  tokenizer_digest_ = Sha256OfFile(config.tokenizer);
  std::vector<std::string> names(kTokenizerCompanions.begin(), kTokenizerCompanions.end());
  names.emplace_back("config.json");
  for (const std::string& name : names) {
    const std::string path = fs::path(config.tokenizer).replace_filename(name);
    if (std::error_code ignored; fs::exists(path, ignored))
      absl::StrAppend(&tokenizer_digest_, name, Sha256OfFile(path));
  }
}

TokenCache::~TokenCache() = default;

const TextEncoder& TokenCache::encoder() {
  if (!encoder_) encoder_ = std::make_unique<TextEncoder>(config_.tokenizer, config_.date);
  return *encoder_;
}

std::string TokenCache::Entry(const std::string& path, const std::string& options,
                              const std::function<void(AtomicFile&)>& make) const {
  const std::string root = DiskCache("tokens").folder();
  const std::string folder = absl::StrCat(
      root, "/",
      Sha256(absl::StrCat(kTokenCacheVersion, Sha256OfFile(path), tokenizer_digest_, options)));
  std::string entry = folder + "/tokens";
  std::error_code error;
  if (fs::exists(entry, error)) return entry;
  if (!root.empty()) fs::create_directories(folder, error);
  if (root.empty() || error) {
    throw BadInput("cannot keep the tokens of ", path, " in ", root.empty() ? "a cache" : root,
                   ". Set LOCKSTEP_CACHE to a folder that can be written");
  }
  std::unique_ptr<FolderLock> lock;
  while (!(lock = FolderLock::TryAcquire(folder)))
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (fs::exists(entry, error)) return entry;
  AtomicFile file(entry);
  make(file);
  file.PublishOver();
  return entry;
}

StoredArray TokenCache::OfText(const std::string& path) {
  SharedBytes file =
      MapFile(Entry(path, "text", [&](AtomicFile& to) { TokenizeText(path, encoder(), to); }));
  StoredArray tokens = {.path = path,
                        .encoding = Encoding::kI32,
                        .shape = {std::ssize(file.bytes) / SizeOf(Encoding::kI32)}};
  tokens.SetData(std::move(file), 0);
  return tokens;
}

TokenizedLines TokenCache::OfLines(const std::string& path, bool has_labels) {
  const std::string options =
      absl::StrCat("lines ", config_.length, " ", static_cast<int>(config_.train_on), " ",
                   has_labels, " ", config_.skip_bad, " ", config_.date);
  return ReadIndex(path, Entry(path, options, [&](AtomicFile& to) {
                     AppendIndex(TokenizeLines(path, encoder(), config_, has_labels, to), to);
                   }));
}

}  // namespace lockstep
