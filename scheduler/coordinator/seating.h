#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/control.pb.h"

namespace lockstep {

// What all the workers of a job compute on, and talk over.
struct Equipment {
  std::string device;
  std::string transport;
  // In place of NCCL, if two workers turn out to have the same GPU. With none, that is refused.
  std::string transport_for_shared_gpus;
  std::optional<int> threads;  // If the job sets them.
};

// Settles what no launcher can know alone, from what each worker has said of itself: its threads,
// the address that its peers can reach, and the transport. Both lists are by rank. Throws
// kBadInput.
std::vector<proto::Command::Prepare> SeatWorkers(std::span<const proto::Report::Hello> hellos,
                                                 const Equipment& equipment);

}  // namespace lockstep
