#pragma once

namespace lockstep {

// A digest of the sources of trainctl and traind. Any two builds of the same sources have the same.
const char* BuildName();

}  // namespace lockstep
