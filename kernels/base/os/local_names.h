#pragma once

#include <string>

// Where the names of local sockets live.
namespace lockstep {

// The bytes of sun_path. Unless they start with a zero, they name a file that its maker removes.
std::string LocalSocketPath(const std::string& name);

// On one host, it is the same in any two processes that see the same names.
std::string LocalNameSpace();

}  // namespace lockstep
