#include "scheduler/launch/contact.h"

#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/base/file/atomic_file.h"

namespace lockstep {

PublishedContact::PublishedContact(std::string path, const Contact& contact)
    : path_(std::move(path)) {
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
  std::error_code ignored;  // Writing fails too, and says why.
  for (auto above = folder; above.has_relative_path() && !exists(above, ignored);
       above = above.parent_path())
    made_folders_.push_back(above);
  create_directories(folder, ignored);
  try {
    AtomicFile file(path_, AtomicFile::Readers::kOwnerOnly);
    file.Append(contact.token + "\n");
    for (const Endpoint& address : contact.addresses) file.Append(ToString(address) + " ");
    file.Append("\n" + contact.tls_dir);
    file.Replace();
  } catch (const Error&) {
    Withdraw();
    throw;
  }
}

PublishedContact::~PublishedContact() { Withdraw(); }

void PublishedContact::Withdraw() const {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
  for (const std::string& folder : made_folders_) {
    if (std::filesystem::is_directory(folder, ignored)) std::filesystem::remove(folder, ignored);
  }
}

std::optional<Contact> ReadContact(const std::string& path) {
  // NFS remembers for up to a minute that a name was missing, unless its folder is opened.
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  const std::filesystem::directory_iterator in_folder(folder, ignored);
  const std::filesystem::directory_iterator above_folder(folder.parent_path(), ignored);

  std::ifstream file(path);
  Contact contact;
  std::string line;
  std::getline(std::getline(std::getline(file, contact.token), line), contact.tls_dir, '\0');
  std::istringstream addresses(line);
  for (std::string address; addresses >> address;)
    contact.addresses.push_back(ParseEndpoint(address));
  if (contact.addresses.empty()) return std::nullopt;
  return contact;
}

}  // namespace lockstep
