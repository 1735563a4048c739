#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "proto/job.pb.h"

// The job file's keys, as proto/job.proto defines them.
namespace lockstep {

using MessageType = google::protobuf::Descriptor;
using Field = google::protobuf::FieldDescriptor;
using Selector = google::protobuf::OneofDescriptor;

inline const proto::Key& KeyOf(const Field& field) {
  return field.options().GetExtension(proto::key);
}
inline const proto::Key& KeyOf(const Selector& selector) {
  return selector.options().GetExtension(proto::selector);
}

// The key, such as `type`, that picks which other keys a section has; or null.
const Selector* SelectorOf(const MessageType& section);

// The fields of a message that are keys themselves, which the selector's choices are not.
std::vector<const Field*> KeyFields(const MessageType& section);

std::string JoinKey(std::string_view section, std::string_view name);

// The choice that `word` names, in any case; or null.
const Field* FindChoice(const Selector& selector, std::string_view word);
// Lists the choices, and suggests the one nearest to `word`.
std::string AdviseOnChoice(const Selector& selector, std::string_view word);

// The choice of the section's selector that has this key; or null.
const Field* ChoiceWithKey(const MessageType& section, std::string_view name);

// What to write instead of `name`, which a section with that `choice` (or null) does not have.
std::string AdviseOnKey(const MessageType& section, const Field* choice, std::string_view name);

}  // namespace lockstep
