#pragma once

#include <optional>
#include <string>

namespace lockstep {

// Every member of a cluster goes by this name, so one certificate serves on any host.
inline constexpr const char* kCertifiedName = "lockstep";

// What a member of a cluster shows and trusts, in PEM.
struct Certificates {
  std::string authority;
  std::string certificate;
  std::string key;
};

// Makes a new authority and one certificate of it in a folder, as ca.crt, tls.crt and tls.key. The
// authority's key is not kept. Throws kBadInput rather than replace a file.
void MakeCertificates(const std::string& folder);

// Nothing for no folder. Throws kBadInput unless the files belong together and are valid today.
std::optional<Certificates> LoadCertificates(const std::string& folder);

}  // namespace lockstep
