#pragma once

#include <string>
#include <vector>

#include "kernels/gpu/emulator/machine.h"

namespace lockstep::gpu::emulator {

// The folder of the project's files, as a test has them.
std::string SourceRoot();

// Compiles a file that defines LockstepModule with the host's compiler, which $EMULATOR_CXX names.
// The processes of one test share the result for the same source and flags.
Module CompileModule(const std::string& source, const std::vector<std::string>& flags = {});

}  // namespace lockstep::gpu::emulator
