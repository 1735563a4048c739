#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/simd/program.h"
#include "kernels/cpu/simd/tiling.h"
#include "kernels/device.h"

namespace lockstep::cpu {

// Runs a program on one thread, a tile at a time. The kernel's inputs are the tiling's first
// operands.
class Evaluator {
 public:
  // What one thread needs; a multiple of kBufferAlignment.
  static int64_t ScratchBytes(const Program& program);

  // Computes the uniform values, in that thread's share of the scratch.
  Evaluator(const Program& program, const Tiling& tiling, const KernelArgs& args, int thread);

  // Has the next Run compute a result straight into `packed`, unless that could overwrite an input
  // too early.
  void Offer(size_t result, void* packed);
  void Run(const Tile& tile);
  // Where Run left the result, packed.
  void* result(size_t index) const { return lanes_[program_.results[index]].data; }

 private:
  // The elements of an input that are in its value's place.
  struct Gathered {
    const void* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;

    bool operator==(const Gathered&) const = default;
  };

  // What a load needs for every tile, worked out once.
  struct Source {
    std::byte* start = nullptr;
    int64_t element_bytes = 0;
    int64_t tile_stride_bytes = 0;
    bool is_packed = false;
    Gathered gathered;
  };

  void SetUniform(int value, double number);
  void LoadInputs(const Tile& tile);
  void ExpectAfter(const std::byte* start, int64_t tile_bytes, int64_t stride_bytes);
  bool PassOn(const Program::Step& step);
  void RunStep(const Program::Step& step, int64_t count);
  double Element(int value, int64_t index) const;

  const Program& program_;
  const Tiling& tiling_;
  std::span<const Buffer> inputs_;
  int64_t lines_per_step_;
  Lookahead lookahead_;
  Lanes* lanes_ = nullptr;     // For each value.
  Source* sources_ = nullptr;  // For each load.
};

}  // namespace lockstep::cpu
