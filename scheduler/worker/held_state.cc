#include "scheduler/worker/held_state.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "kernels/base/os/system_error.h"

namespace lockstep {

void HeldState::MakeWay(Device& device, int64_t room, const std::string& file) {
  if (!memory_.allocation || (device.is_host() && memory_.bytes <= room)) return;
  if (memory_.bytes <= room) {
    copy_ = AllocateHostMemory(memory_.bytes, kBufferAlignment);
    device.Read(memory_.allocation->buffer(),
                {static_cast<std::byte*>(copy_.get()), static_cast<size_t>(memory_.bytes)});
  } else {
    Spill(device, file);
  }
  memory_.allocation.reset();
}

void HeldState::Spill(Device& device, const std::string& file) {
  constexpr int64_t kSpilledAtOnce = int64_t{1} << 20;
  file_ = std::fstream(file, std::ios::in | std::ios::out | std::ios::trunc | std::ios::binary);
  if (std::error_code ignored; file_) std::filesystem::remove(file, ignored);
  std::vector<char> chunk;
  for (int64_t offset = 0; file_ && offset < memory_.bytes; offset += kSpilledAtOnce) {
    chunk.resize(std::min(kSpilledAtOnce, memory_.bytes - offset));
    device.Read(memory_.allocation->buffer() + offset, std::as_writable_bytes(std::span(chunk)));
    file_.write(chunk.data(), std::ssize(chunk));
  }
  if (!file_.flush())
    throw SystemFailure("the state fits in memory only once, and cannot be moved to ", file);
}

void HeldState::Read(Device& device, const std::string& name, int64_t offset,
                     std::span<std::byte> to) {
  offset += memory_.offsets.at(name);
  if (memory_.allocation) {
    device.Read(memory_.allocation->buffer() + offset, to);
  } else if (copy_) {
    std::copy_n(static_cast<const std::byte*>(copy_.get()) + offset, to.size(), to.begin());
  } else if (!file_.seekg(offset).read(reinterpret_cast<char*>(to.data()), std::ssize(to))) {
    throw SystemFailure("cannot read back the state that was moved to a file");
  }
}

}  // namespace lockstep
