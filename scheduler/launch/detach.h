#pragma once

#include <optional>
#include <string>
#include <vector>

// A launch that goes on in the background. It is a new process, since gRPC does not survive a fork.
namespace lockstep {

// Runs this program again with those arguments, and passes signals on to it. Returns 0 once it has
// called LeaveParent, or its exit code if it ends before that.
int RunDetached(const std::vector<std::string>& arguments);

// In that process, its parent's id. Elsewhere nothing.
std::optional<int> WaitingParent();
// From then on, what this process prints to stderr goes to the log.
void LeaveParent(int parent, const std::string& log);

}  // namespace lockstep
