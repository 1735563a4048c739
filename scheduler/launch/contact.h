#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/base/os/network.h"

namespace lockstep {

// How workers that no launcher tells reach a coordinator.
struct Contact {
  std::string token;
  std::vector<Endpoint> addresses;  // Any of them may be the one that works.
  std::string tls_dir;              // If the coordinator asks for certificates.
};

// A contact in a file that only this user can read. Destruction removes it, and the folders that
// were made for it.
class PublishedContact {
 public:
  PublishedContact(std::string path, const Contact& contact);
  PublishedContact(const PublishedContact&) = delete;
  PublishedContact& operator=(const PublishedContact&) = delete;
  ~PublishedContact();

 private:
  void Withdraw() const;

  std::string path_;
  std::vector<std::string> made_folders_;  // The deepest first.
};

// Nothing until the file is there.
std::optional<Contact> ReadContact(const std::string& path);

}  // namespace lockstep
