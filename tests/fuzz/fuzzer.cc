// The hooks of LLVM's libFuzzer, for the target that $FUZZ_TARGET names. Without one, the program
// writes the seeds of each target to a folder of its name, in the working directory.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/target.h"

namespace {

// libFuzzer reads this section after each input.
[[gnu::section("__libfuzzer_extra_counters")]] std::array<uint8_t, 1 << 16> edges;
thread_local uintptr_t last_block = 0;

const lockstep::fuzz::Target& Chosen() {
  static const auto targets = lockstep::fuzz::AllTargets();
  static const auto chosen =
      std::ranges::find(targets, std::getenv("FUZZ_TARGET"), &lockstep::fuzz::Target::name);
  if (chosen == targets.end()) std::abort();
  return *chosen;
}

void WriteSeeds() {
  for (const lockstep::fuzz::Target& target : lockstep::fuzz::AllTargets()) {
    std::filesystem::create_directory(target.name);
    for (size_t i = 0; i < target.seeds.size(); ++i)
      std::ofstream(target.name + "/seed-" + std::to_string(i)) << target.seeds[i];
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the names are not ours.
extern "C" {

// GCC reports each block by a call, which libFuzzer does not take, and so the linker sends it here.
[[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  const auto block = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  ++reinterpret_cast<uint8_t*>(&edges)[(block ^ last_block) % sizeof(edges)];
  last_block = block >> 1;
}
void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (std::getenv("FUZZ_TARGET") != nullptr) return 0;
  WriteSeeds();
  std::exit(0);
}

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Chosen().accepts({data, size});
  return 0;
}

size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  std::mt19937 random(seed);
  const std::string_view input(data, size);
  if (random() % 2 == 0) {
    if (const std::string changed = lockstep::fuzz::MutateJson(input, random); changed != input)
      return changed.copy(data, most);
  }
  return LLVMFuzzerMutate(data, size, most);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
