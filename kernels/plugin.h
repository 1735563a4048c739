#pragma once

namespace lockstep {

// What a plug-in's one exported function, LockstepPlugin, returns. Its fields never change, so that
// a plug-in from any build can be told apart. All else that crosses is C++ of the same build.
struct Plugin {
  const char* build_id;
  // The table of functions for a device or a transport; null if it has none of that name.
  const void* (*find)(const char* name);
};

// A digest of the headers that cross.
const char* BuildId();

}  // namespace lockstep
