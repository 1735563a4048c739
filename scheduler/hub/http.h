#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace lockstep {

struct HttpRequest {
  std::string url;
  std::string token;  // Sent as a bearer's, unless it is empty.
  int64_t from = 0;   // The first byte that is wanted.
  // Hears the body of a success, and where it starts. With none, only the headers are asked for.
  std::function<void(int64_t offset, std::string_view bytes)> on_body;
};

struct HttpReply {
  int status = 0;
  std::string fault;                           // Why there is none, or it broke off.
  std::map<std::string, std::string> headers;  // By their names in lower case.
  std::string redirect;                        // A whole URL.

  std::string Header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

// It follows no redirect. It throws only what `on_body` does.
HttpReply Send(const HttpRequest& request);

// The scheme, the host and the port; empty for a bad URL.
std::string OriginOf(const std::string& url);
std::string EscapedForUrl(const std::string& text);

}  // namespace lockstep
