#pragma once

#include <string>

#include "scheduler/hub/hub_client.h"

namespace lockstep {

// One commit of a model on the hub, in the cache that Hugging Face's own tools use. A commit whose
// files are there needs no network. Faults throw, with what to do about them.
class HubModel {
 public:
  // `revision` is a branch, a tag or a commit. If the hub is away, the cache says where a branch
  // was.
  HubModel(std::string name, const std::string& revision);

  const std::string& commit() const { return commit_; }
  std::string folder() const { return root_ + "/snapshots/" + commit_; }
  bool IsCached(const std::string& file) const;

  // Whether the model has the file, which is then in the folder.
  bool Fetch(const std::string& file) const;
  void Require(const std::string& file) const;
  // Asks, and fetches nothing.
  bool Has(const std::string& file) const;

 private:
  std::string Resolve(const std::string& revision);
  void Store(const HubFile& remote, const std::string& file) const;
  [[noreturn]] void Refuse(const HubFile& remote, const std::string& revision) const;

  std::string name_;
  std::string root_;
  std::string locks_;
  HubClient client_;
  std::string why_offline_;  // Empty if it is not.
  std::string commit_;
};

}  // namespace lockstep
