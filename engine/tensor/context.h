#pragma once

#include <string>
#include <string_view>

#include "engine/graph/section.h"
#include "engine/tensor/scoped.h"

// What the ops of the calling thread run under.
namespace lockstep {

class Device;

// Eager ops run on this device.
class DeviceScope : Scoped<Device*> {
 public:
  explicit DeviceScope(Device& device);
  // Throws outside any scope.
  static Device& Current();
};

// Ops belong to the module with this dotted path.
class NameScope : Scoped<std::string> {
 public:
  explicit NameScope(std::string path);
  // The current path with one more part.
  static std::string Child(std::string_view name);
  static const std::string& Current();
  // For callers whose scopes are not C++'s.
  static void Set(std::string path);
};

// Traced ops belong to this section.
class SectionScope : Scoped<Section> {
 public:
  explicit SectionScope(Section section);
  static Section Current();
};

// Ops stay off the tape.
class NoGrad : Scoped<bool> {
 public:
  explicit NoGrad(bool active = true);
  static bool Active();
  // For callers whose scopes are not C++'s.
  static void Set(bool active);
};

}  // namespace lockstep
