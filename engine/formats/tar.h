#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lockstep {

// Visits the regular files of a plain tar archive: ustar, pax or GNU. A name is only a label, and
// nothing is ever unpacked. Throws kBadInput, naming `path`.
void ForEachInTar(
    std::string_view archive, const std::string& path,
    const std::function<void(const std::string& name, std::string_view contents)>& visit);

}  // namespace lockstep
