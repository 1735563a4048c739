#pragma once

#include <string_view>

#include "scheduler/job/yaml_tree.h"

namespace lockstep {

// Applies one `KEY=VALUE` to the map at `root`. Only the nodes on the key's path are replaced, so
// other places that share an anchor with it keep their value.
void ApplyOverride(std::string_view assignment, YamlNode::Entry& root);

}  // namespace lockstep
