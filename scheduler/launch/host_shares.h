#pragma once

#include <span>
#include <vector>

#include "proto/daemon.pb.h"
#include "scheduler/launch/hardware.h"

namespace lockstep {

struct HostShare {
  int workers = 0;
  std::vector<proto::Gpu> gpus;  // They take these in turn.
};

struct HostShares {
  Hardware hardware;  // With the number of workers settled.
  std::vector<HostShare> shares;
};

// Spreads a job's workers evenly over the hosts of cluster.hosts, which are in that order. Throws
// kBadInput, naming the host, for a device that one lacks or that another job has.
HostShares ShareAmongHosts(const LoadedJob& loaded, std::span<const proto::Host> hosts);

}  // namespace lockstep
