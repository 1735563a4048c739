#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <string>

namespace lockstep {

// The shortest text that reads back to the same value of the same type.
template <std::floating_point T>
std::string ExactText(T value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

}  // namespace lockstep
