#include "kernels/base/file/glob.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string_view>
#include <system_error>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

bool PathExists(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0;
}

bool IsFolder(const std::string& path, bool follow_links) {
  struct stat status = {};
  return (follow_links ? stat : lstat)(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

// `folder` is empty or ends with a slash.
std::vector<std::string> MatchingPaths(const std::string& folder, const std::string& pattern) {
  const auto close_folder = [](DIR* listing) { closedir(listing); };
  const std::unique_ptr<DIR, decltype(close_folder)> listing(opendir((folder + ".").c_str()));
  if (!listing) {
    if (errno == ENOENT || errno == ENOTDIR) return {};
    throw BadInput(folder, ": cannot list the folder: ", std::generic_category().message(errno));
  }
  std::vector<std::string> paths;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string name = entry->d_name;
    if (name != "." && name != ".." && fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) == 0) {
      paths.push_back(folder + name);
    }
  }
  return paths;
}

void CollectFiles(const std::string& folder, std::string_view pattern,
                  std::vector<std::string>& files) {
  const size_t slash = pattern.find('/');
  const bool last = slash == std::string_view::npos;
  const std::string part(pattern.substr(0, slash));
  const std::string_view rest = last ? "*" : pattern.substr(slash + 1);
  if (part == "**") {
    CollectFiles(folder, rest, files);
    for (const std::string& path : MatchingPaths(folder, "*")) {
      // A link could lead back up the tree.
      if (IsFolder(path, /*follow_links=*/false)) CollectFiles(path + "/", pattern, files);
    }
    return;
  }
  const bool literal = part.find_first_of("*?[") == std::string::npos || PathExists(folder + part);
  for (const std::string& path :
       literal ? std::vector{folder + part} : MatchingPaths(folder, part)) {
    if (!last) {
      CollectFiles(path + "/", rest, files);
    } else if (PathExists(path) && !IsFolder(path, /*follow_links=*/true)) {
      files.push_back(path);
    }
  }
}

}  // namespace

std::vector<std::string> ExpandGlob(const std::string& pattern) {
  std::vector<std::string> files;
  CollectFiles("", pattern, files);
  std::sort(files.begin(), files.end());
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

}  // namespace lockstep
