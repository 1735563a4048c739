#pragma once

#include <string>

namespace lockstep {

// Loads liblockstep_PLUGIN.so from $LOCKSTEP_PLUGINS, or else from beside this program, and returns
// one of its tables. Throws kBadInput, with the reason and the remedy, if it cannot.
const void* FindTableInPlugin(const std::string& plugin, const std::string& name);

template <typename Table>
const Table& FindInPlugin(const std::string& plugin, const std::string& name) {
  return *static_cast<const Table*>(FindTableInPlugin(plugin, name));
}

// Whether its file is there.
bool HasPlugin(const std::string& plugin);

// For a library, whose plug-ins do not lie beside the executable. Call it before any is loaded.
void SetPluginFolder(const std::string& folder);

}  // namespace lockstep
