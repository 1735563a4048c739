#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/os/descriptor.h"

namespace lockstep {

// A socket between one user's processes on one host. No call blocks. Where the system needs a file
// for a name, it goes away with the listener.
class LocalSocket {
 public:
  struct Greeting {
    int32_t number = 0;
    Descriptor gift;
  };

  // The same in any two processes that can reach each other this way.
  static std::string Domain();
  static LocalSocket Listen(const std::string& name);
  static LocalSocket Dial(const std::string& name);
  // Waits until there is something to read or accept on some of them, or their other end is gone.
  // Returns their indices.
  static std::vector<size_t> Await(std::span<const LocalSocket* const> sockets,
                                   std::chrono::milliseconds most);

  LocalSocket() = default;

  // Nothing if nobody is calling. Other users are turned away.
  std::optional<LocalSocket> Accept() const;

  void Greet(int32_t number, const Descriptor& gift) const;
  // Nothing if none has come. Throws if none will.
  std::optional<Greeting> TakeGreeting() const;

  // Ends an Await at the other end, if that is still there.
  void Ring() const;
  // Discards the rings so far. Returns whether the other end is still there.
  bool Silence() const;

  // Ends an Await at either end, now and later. Any thread may call it.
  void HangUp() const;

 private:
  struct RemoveFile {
    void operator()(const std::string* path) const;
  };

  explicit LocalSocket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  Descriptor descriptor_;
  std::unique_ptr<const std::string, RemoveFile> file_;
};

}  // namespace lockstep
