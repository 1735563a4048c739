#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/data_config.h"
#include "engine/formats/stored_array.h"

namespace lockstep {

class AtomicFile;
class TextEncoder;

// A JSONL file as tokens. They stay on the disk, so only this index takes memory.
struct TokenizedLines {
  static constexpr uint32_t kTrained = 1U << 31;  // Marks a token that has a loss.

  struct Sample {
    int64_t first = 0;  // Among the file's tokens.
    int64_t line = 0;
    int32_t tokens = 0;
    float label = 0;  // A number, or a place in `names`.
  };

  std::string path;
  std::string cached;  // The file that starts with the tokens.
  std::vector<Sample> samples;
  std::vector<std::string> names;  // Empty unless the labels are names.
  int32_t highest_token = 0;
  int64_t cut = 0;
  int64_t without_targets = 0;  // They are left out.
  int64_t skipped = 0;
  std::string first_skipped;
};

// Tokenizes each file once, in parallel, into the user's cache folder. An entry is named after the
// contents of the file and of the tokenizer, and the options. Faults are kBadInput.
class TokenCache {
 public:
  // The config must outlive it.
  explicit TokenCache(const DataConfig& config);
  ~TokenCache();

  StoredArray OfText(const std::string& path);
  TokenizedLines OfLines(const std::string& path, bool has_labels);

 private:
  // The path of the entry, which `make` fills if no process has.
  std::string Entry(const std::string& path, const std::string& options,
                    const std::function<void(AtomicFile&)>& make) const;
  const TextEncoder& encoder();

  const DataConfig& config_;
  std::string tokenizer_digest_;
  std::unique_ptr<TextEncoder> encoder_;
};

// Their work. The second returns the index.
void TokenizeText(const std::string& path, const TextEncoder& encoder, AtomicFile& tokens);
TokenizedLines TokenizeLines(const std::string& path, const TextEncoder& encoder,
                             const DataConfig& config, bool has_labels, AtomicFile& tokens);

template <typename T>
std::string_view AsText(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace lockstep
