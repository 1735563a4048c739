#pragma once

#include <sys/sysctl.h>

#include <array>
#include <optional>
#include <string>

namespace lockstep {

// Nothing unless the system has a value of that name and that size.
template <typename Number>
std::optional<Number> SysctlNumber(const char* name) {
  Number value = 0;
  size_t size = sizeof(value);
  if (sysctlbyname(name, &value, &size, nullptr, 0) != 0 || size != sizeof(value))
    return std::nullopt;
  return value;
}

// Empty where the system does not say.
inline std::string SysctlText(const char* name) {
  std::array<char, 256> text{};
  size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "";
}

}  // namespace lockstep
