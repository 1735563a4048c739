#pragma once

#include "scheduler/job/job_file.h"
#include "scheduler/job/value_reader.h"
#include "scheduler/job/yaml_tree.h"

namespace lockstep {

// Fills `loaded` from the map at `root`, checking each key by itself and giving the others their
// fixed defaults.
void ReadJob(const YamlNode::Entry& root, const Folders& folders, LoadedJob& loaded);

}  // namespace lockstep
