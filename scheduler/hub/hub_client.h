#pragma once

#include <cstdint>
#include <string>

#include "scheduler/hub/http.h"

namespace lockstep {

// Where Hugging Face's own tools keep their token and their cache.
std::string HubHome();
// Empty if it is not set.
std::string HubVariable(const char* name);

struct HubFile {
  std::string url;
  HttpReply reply;  // To the question. The rest is set if its status is 200.
  std::string commit;
  std::string etag;
  int64_t size = -1;  // If it is known.
};

// Talks to the hub at HF_ENDPOINT. The token goes there alone, wherever a redirect leads.
class HubClient {
 public:
  HubClient();

  const std::string& origin() const { return origin_; }
  bool has_token() const { return !token_.empty(); }

  HubFile Describe(const std::string& model, const std::string& revision, const std::string& name,
                   int tries) const;
  // Fills the file at `path`, going on from what it has, and shows its progress on stderr. Throws.
  void Download(const HubFile& file, const std::string& title, const std::string& path) const;

 private:
  // It stops at a redirect that describes a large file, unless the body is wanted.
  HttpReply Follow(HttpRequest request) const;

  std::string endpoint_;
  std::string origin_;
  std::string token_;
};

// Whether another try might go better.
bool IsPassing(const HttpReply& reply);
std::string FaultOf(const HttpReply& reply);

}  // namespace lockstep
