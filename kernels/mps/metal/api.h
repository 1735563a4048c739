#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

// All that the back end asks of Metal and Metal Performance Shaders. The Objective-C++ beside this
// file makes the calls, and decides nothing. In tests the emulator takes its place.
namespace lockstep::mps::api {

// An MTLBuffer that the host shares. It starts on a page.
class Memory {
 public:
  virtual ~Memory() = default;
  virtual std::byte* contents() const = 0;
  virtual uint64_t gpu_address() const = 0;
};

struct Place {
  const Memory* memory = nullptr;
  int64_t offset = 0;  // In bytes.
};

// An MTLComputePipelineState.
class Pipeline {
 public:
  virtual ~Pipeline() = default;
  virtual unsigned simd_width() const = 0;
};

// An MTLLibrary. Its pipelines may outlive it.
class Library {
 public:
  virtual ~Library() = default;
  virtual std::unique_ptr<Pipeline> Find(const std::string& name) const = 0;
};

// On M1 and M2, MPSGraph adds what lies past its factors into a product of more terms than this.
inline constexpr int64_t kDeepestProduct = 32766;

// An MPSGraph of one operation, on two inputs. All its tensors are row-major and f32.
struct GraphSpec {
  enum class Op : uint8_t {
    kMatmul,          // (a, b) -> y: stacks of matrices. A stack of one repeats.
    kConv,            // (x, weight) -> y: NCHW and OIHW.
    kConvInputGrad,   // (dy, weight) -> dx.
    kConvWeightGrad,  // (x, dy) -> dweight.
  };

  Op op = Op::kMatmul;
  std::array<std::vector<int64_t>, 3> shapes;  // As they lie: the inputs, then the result.
  std::array<bool, 2> transposed = {};         // Whether a factor lies as its transpose.
  int64_t stride_y = 1, stride_x = 1, padding_y = 0, padding_x = 0, groups = 1;

  auto operator<=>(const GraphSpec&) const = default;
};

class Graph {
 public:
  virtual ~Graph() = default;
};

struct Dispatch {
  const Pipeline* pipeline = nullptr;
  uint32_t groups_x = 1, groups_y = 1, threads = 1;
  uint32_t shared_bytes = 16;            // Threadgroup memory 0: a positive multiple of 16.
  std::span<const std::byte> arguments;  // Buffer 0, which is copied: at most 4 KiB.
  // All that the arguments point into. Metal cannot see through an address, and has to be told what
  // to keep resident and which other work to wait for.
  std::span<const Memory* const> reachable;
};

// An MTLCommandBuffer. Its work runs in order, and after that of earlier ones. All that it refers
// to must live until it is done.
class Commands {
 public:
  virtual ~Commands() = default;

  virtual void Add(const Dispatch& dispatch) = 0;
  virtual void Add(const Graph& graph, const std::array<Place, 3>& operands) = 0;
  virtual void Commit() = 0;
  // Both only after Commit. Wait gives Metal's text if the work failed.
  virtual bool IsDone() const = 0;
  virtual std::optional<std::string> Wait() = 0;
};

struct GpuFacts {
  std::string name;
  std::string system;  // The version of macOS.
  uint64_t registry_id = 0;
  bool is_apple = false;          // An M1 or later.
  int64_t working_set_bytes = 0;  // Of the host's memory, what it can use without paging.
  int64_t largest_buffer_bytes = 0;
};

// An MTLDevice and a queue. All that it makes may outlive it.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual GpuFacts facts() const = 0;
  // Null if there is no room. `bytes` is positive.
  virtual std::unique_ptr<Memory> NewMemory(int64_t bytes) = 0;
  // With IEEE arithmetic. Throws with the compiler's text.
  virtual std::unique_ptr<Library> Compile(const std::string& source) = 0;
  virtual std::unique_ptr<Graph> NewGraph(const GraphSpec& spec) = 0;
  // At most 64 may be unfinished at once.
  virtual std::unique_ptr<Commands> NewCommands() = 0;
};

// Null if Metal finds none.
std::unique_ptr<Gpu> OpenSystemGpu();

}  // namespace lockstep::mps::api
