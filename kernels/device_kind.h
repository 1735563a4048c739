#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/device.h"

namespace lockstep {

struct DeviceOptions {
  int threads = 0;    // For devices that compute on the host. 0: as many as this process may use.
  int index = 0;      // Among the visible devices of the kind.
  bool tf32 = false;  // Whether products may round f32 factors to 11 significant bits.
};

// What this process can see of one kind of device.
struct DeviceInventory {
  struct Entry {
    std::string name;
    std::string detail;
    std::string id;  // Of a GPU: the same in every process that sees it, and no other GPU's.
  };

  std::vector<Entry> devices;   // By index, each with its description.
  std::vector<Entry> software;  // The driver and the libraries, each with its version.
  std::string why_none;         // If there are no devices: the cause, and what to do.
  bool broken = false;          // There seems to be hardware, and yet it cannot be used.
  std::string kind;             // As OpenDevice takes it.
  bool has_f64 = true;
};

// What a back end supplies, and a plug-in under its device's name.
struct DeviceKind {
  DeviceInventory (*inspect)();
  std::unique_ptr<Device> (*open)(const DeviceOptions&);
};

}  // namespace lockstep
