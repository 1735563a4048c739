#include "kernels/plugins.h"

#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "kernels/base/error.h"
#include "kernels/base/os/library.h"
#include "kernels/base/os/process.h"
#include "kernels/plugin.h"

namespace lockstep {
namespace {

std::string default_folder;

std::filesystem::path PluginFolder() {
  const char* folder = std::getenv("LOCKSTEP_PLUGINS");
  if (folder != nullptr && *folder != '\0') return folder;
  if (!default_folder.empty()) return default_folder;
  return std::filesystem::path(ExecutablePath()).parent_path();
}

std::string PathOf(const std::string& plugin) {
  return PluginFolder() / ("liblockstep_" + plugin + ".so");
}

SharedLibrary Load(const std::string& plugin, const std::string& path) {
  if (!HasPlugin(plugin)) {
    throw BadInput("this build has no ", plugin, " plug-in: ", path,
                   " is missing. ./dev build says what it needs to make one");
  }
  try {
    return SharedLibrary(path);
  } catch (const Error& error) {
    throw BadInput("the ", plugin, " plug-in cannot be loaded: ", error.what(),
                   ". Install that library, or add its folder to LD_LIBRARY_PATH");
  }
}

}  // namespace

void SetPluginFolder(const std::string& folder) { default_folder = folder; }

bool HasPlugin(const std::string& plugin) {
  std::error_code error;
  return std::filesystem::exists(PathOf(plugin), error);
}

const void* FindTableInPlugin(const std::string& plugin, const std::string& name) {
  const std::string path = PathOf(plugin);
  const auto entry = Load(plugin, path).Find<const Plugin*()>("LockstepPlugin");
  if (entry == nullptr || std::string_view(entry()->build_id) != BuildId()) {
    throw BadInput(path,
                   " is from another build than this program. Build or install them together");
  }
  const void* table = entry()->find(name.c_str());
  if (table == nullptr) throw BadInput(path, " does not supply ", name);
  return table;
}

}  // namespace lockstep
