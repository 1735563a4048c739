#include "kernels/mps/runtime/functions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/mps/runtime/queue.h"
#include "kernels/mps/runtime/source.h"

namespace lockstep::mps {
namespace {

template <typename Step>
auto Compiling(const Step& step) {
  try {
    return step();
  } catch (const std::runtime_error& error) {
    // One fault in a header is reported for each kernel.
    constexpr size_t kMostText = 4000;
    throw Failure("Metal cannot compile a kernel: ",
                  std::string_view(error.what()).substr(0, kMostText));
  }
}

std::unique_ptr<api::Pipeline> PipelineOf(const api::Library& library, const std::string& name) {
  std::unique_ptr<api::Pipeline> pipeline = Compiling([&] { return library.Find(name); });
  if (pipeline->simd_width() != gpu::kWarpThreads) {
    throw BadInput("this GPU's SIMD-groups have ", pipeline->simd_width(),
                   " threads, and the kernels are written for ", gpu::kWarpThreads);
  }
  return pipeline;
}

// Past each of these, users of PyTorch have seen MPSGraph end the process or give a wrong result.
void CheckSizes(const api::GraphSpec& spec) {
  using Op = api::GraphSpec::Op;
  constexpr int64_t kElementLimit = int64_t{1} << 30;
  constexpr int64_t kAxisLimit = int64_t{1} << 16;
  constexpr int64_t kWindowLimit = 256;
  for (size_t i = 0; i < spec.shapes.size(); ++i) {
    const Shape shape(spec.shapes[i].begin(), spec.shapes[i].end());
    const auto refuse = [&](std::string_view limit) {
      throw BadInput("a tensor of ", ToString(shape),
                     " is too large for Metal Performance Shaders, which take ", limit);
    };
    if (NumElements(shape) >= kElementLimit)
      refuse("fewer than 2^30 elements. Set a smaller train.micro_batch");
    if (spec.op == Op::kMatmul) continue;
    if (std::ranges::max(shape) >= kAxisLimit) refuse("axes below 65,536 in a convolution");
    const bool is_weight = i == (spec.op == Op::kConvWeightGrad ? 2 : 1);
    if (is_weight && std::max(shape[2], shape[3]) >= kWindowLimit)
      refuse("windows below 256 a side in a convolution");
  }
}

}  // namespace

void Functions::CheckLimits(const gpu::Grid& grid, size_t argument_bytes) const {
  // A thread's position in the grid is 32 bits wide.
  constexpr int64_t kMostBlocks = UINT32_MAX / gpu::kBlockThreads;
  constexpr unsigned kMostSharedBytes = 32 << 10;
  constexpr size_t kMostArgumentBytes = 4 << 10;
  if (grid.blocks > kMostBlocks / grid.blocks_y || grid.shared_bytes > kMostSharedBytes) {
    throw BadInput("a tensor is too large for one Metal dispatch, which would take ", grid.blocks,
                   " by ", grid.blocks_y, " threadgroups. Set a smaller train.micro_batch");
  }
  if (argument_bytes > kMostArgumentBytes) {
    throw BadInput("a kernel has too many operands for Metal: they take ", argument_bytes,
                   " bytes of ", kMostArgumentBytes);
  }
}

Functions::Id Functions::Own(const char* name) {
  if (const auto known = ids_.find(name); known != ids_.end()) return known->second;
  if (!own_) own_ = Compiling([&] { return gpu_.Compile(WrittenSource()); });
  pipelines_.push_back(PipelineOf(*own_, name));
  return ids_[name] = pipelines_.size() - 1;
}

Functions::Id Functions::Generated(std::string source) {
  const auto [entry, is_new] = ids_.try_emplace(source, pipelines_.size());
  if (is_new) {
    pipelines_.emplace_back();
    pending_.push_back(std::move(source));
  }
  return entry->second;
}

// As one library, so that what they share is parsed once. macOS keeps what it has compiled.
void Functions::CompilePending() {
  const std::vector<std::string> sources = std::exchange(pending_, {});
  const auto library = Compiling([&] { return gpu_.Compile(GeneratedSource(sources)); });
  for (size_t i = 0; i < sources.size(); ++i)
    pipelines_[ids_.at(sources[i])] = PipelineOf(*library, GeneratedName(i));
}

gpu::Byte* Functions::AddressOf(Buffer buffer) const {
  if (buffer.handle == nullptr) return nullptr;
  return std::bit_cast<gpu::Byte*>(Block::Of(buffer).memory->gpu_address() + buffer.offset);
}

void Functions::Launch(Id function, const gpu::Grid& grid, std::span<const std::byte> arguments,
                       Stream& stream, const KernelArgs& reachable) {
  if (!pipelines_[function] && !pending_.empty()) CompilePending();
  if (!pipelines_[function]) throw Failure("a kernel that failed to compile cannot run");
  constexpr unsigned kSharedUnit = 16;
  const unsigned units = std::max((grid.shared_bytes + kSharedUnit - 1) / kSharedUnit, 1U);
  Queue::Of(stream).Add({.pipeline = pipelines_[function].get(),
                         .groups_x = static_cast<uint32_t>(grid.blocks),
                         .groups_y = static_cast<uint32_t>(grid.blocks_y),
                         .threads = gpu::kBlockThreads,
                         .shared_bytes = units * kSharedUnit,
                         .arguments = arguments},
                        {reachable.inputs, reachable.outputs, {&reachable.scratch, 1}});
}

const api::Graph& Functions::GraphFor(const api::GraphSpec& spec) {
  CheckSizes(spec);
  std::unique_ptr<api::Graph>& graph = graphs_[spec];
  if (!graph) graph = gpu_.NewGraph(spec);
  return *graph;
}

}  // namespace lockstep::mps
