#pragma once

#include "scheduler/job/job_file.h"
#include "scheduler/job/value_reader.h"
#include "scheduler/job/yaml_tree.h"

namespace lockstep {

// Fills a job, or another message whose fields are keys, from the map at `root`. It checks each key
// by itself, and gives the others their fixed defaults.
void ReadKeys(const YamlNode::Entry& root, const Folders& folders, Origins& origins,
              google::protobuf::Message& message);

}  // namespace lockstep
