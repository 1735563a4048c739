#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/base/os/network.h"

namespace lockstep {

// How the other ranks reach rank 0.
struct Contact {
  std::string token;
  std::vector<Endpoint> addresses;  // Any of them may be the one that works.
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
