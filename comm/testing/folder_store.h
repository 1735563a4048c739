#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>

#include "absl/strings/escaping.h"
#include "comm/store.h"
#include "kernels/base/file/atomic_file.h"
#include "kernels/base/file/mapped_file.h"

namespace lockstep {

// Lets ranks in different processes meet, in files whose paths start with `prefix`.
class FolderStore final : public Store {
 public:
  explicit FolderStore(std::string prefix = "") : prefix_(std::move(prefix)) {}

  void Set(const std::string& key, const std::string& value) override {
    ReplaceFile(PathOf(key), value);
  }
  std::string Get(const std::string& key) override {
    while (!std::filesystem::exists(PathOf(key)))
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return std::string(MapFile(PathOf(key)).text());
  }

 private:
  std::string PathOf(const std::string& key) const { return prefix_ + absl::BytesToHexString(key); }

  std::string prefix_;
};

}  // namespace lockstep
