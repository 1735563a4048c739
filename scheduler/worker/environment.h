#pragma once

// The variables through which a launcher speaks to the workers that it starts.
namespace lockstep {

// The job's token. Other users can read a process's command line, but not its environment.
inline constexpr const char* kTokenVariable = "LOCKSTEP_TOKEN";
// Which of the launcher's workers this is, from 0.
inline constexpr const char* kSlotVariable = "LOCKSTEP_SLOT";
// The process id of a parent that the worker must not outlive.
inline constexpr const char* kParentVariable = "LOCKSTEP_PARENT";

}  // namespace lockstep
