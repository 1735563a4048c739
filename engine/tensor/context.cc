#include "engine/tensor/context.h"

#include "kernels/base/error.h"

namespace lockstep {
namespace {

thread_local Device* current_device = nullptr;
thread_local std::string current_path;
thread_local Section current_section;
thread_local bool no_grad = false;

}  // namespace

DeviceScope::DeviceScope(Device& device) : Scoped(current_device, &device) {}

Device& DeviceScope::Current() {
  if (current_device == nullptr) throw BadInput("tensors need a device: open a DeviceScope first");
  return *current_device;
}

NameScope::NameScope(std::string path) : Scoped(current_path, std::move(path)) {}

std::string NameScope::Child(std::string_view name) {
  return absl::StrCat(current_path, current_path.empty() || name.empty() ? "" : ".", name);
}

const std::string& NameScope::Current() { return current_path; }

void NameScope::Set(std::string path) { current_path = std::move(path); }

SectionScope::SectionScope(Section section) : Scoped(current_section, section) {}

Section SectionScope::Current() { return current_section; }

NoGrad::NoGrad(bool active) : Scoped(no_grad, active) {}

void NoGrad::Set(bool active) { no_grad = active; }

bool NoGrad::Active() { return no_grad; }

}  // namespace lockstep
