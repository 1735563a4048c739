#pragma once

#include <string>

#include "google/protobuf/message.h"
#include "scheduler/job/keys.h"
#include "scheduler/job/yaml_tree.h"

namespace lockstep {

// What relative paths start from. All are absolute.
struct Folders {
  std::string job;
  std::string current;
  std::string volume = "/";

  // From `folder`, or from the volume if that leads out of it.
  std::string Resolve(const std::string& path, const std::string& folder, const Place& place) const;
};

// Checks one value of the dotted `key` against the field's type and range. Then sets the field, or
// adds to it if it is a list.
void ReadValue(const YamlNode::Entry& entry, const std::string& key, const Field& field,
               const Folders& folders, google::protobuf::Message& message);

// Refuses text that could not travel to a worker, or name a file.
void CheckText(const std::string& text, const std::string& key, const Place& place);

}  // namespace lockstep
