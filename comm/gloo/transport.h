#pragma once

#include <memory>

#include "comm/direct/mesh.h"
#include "comm/group_options.h"
#include "comm/store.h"

// Gloo's TCP pairs. A build without Gloo has both functions too.
namespace lockstep {

std::string CheckGloo();
std::unique_ptr<Mesh> MakeGlooMesh(const GroupOptions& options, Store& store);

}  // namespace lockstep
