#include "comm/testing/ranks.h"
#include "engine/graph/text.h"
#include "engine/ops/ops.h"
#include "engine/passes/bucket.h"
#include "engine/passes/partition.h"
#include "engine/runtime/executable.h"
#include "engine/tensor/trace.h"
#include "engine/testing/tensors.h"

namespace lockstep {
namespace {

using testing::ElementsAre;

std::vector<std::string> StepKinds(const Executable& executable) {
  std::vector<std::string> kinds;
  for (const Step& step : executable.list().steps) {
    if (step.kind == Step::Kind::kKernel) {
      kinds.emplace_back(step.Runs<kernel::Copy>() ? "copy" : "kernel");
    } else {
      kinds.emplace_back(step.kind == Step::Kind::kStart ? "start" : "wait");
    }
  }
  return kinds;
}

TEST(Runtime, GradientsAreMadeInTheirBucketAndStateIsUpdatedInPlace) {
  const TestDevice device;
  const Executable executable(ParseGraph(R"(
    x = input f32[4,4]
    w = input f32[4,4]
    gradient = matmul x, w
    total = all_reduce gradient
    more_backward = softmax x
    updated = sub w, total
    output w = updated
    output more_backward)"),
                              *device);
  EXPECT_THAT(StepKinds(executable), ElementsAre("kernel", "start", "kernel", "wait", "kernel"));
  EXPECT_EQ(executable.arena_bytes(), 64);
}

TEST(Runtime, BlocksShareTheArenaByLifetime) {
  const TestDevice device;
  const Executable executable(ParseGraph(R"(
    x = input f32[16,16]
    a = matmul x, x
    b = matmul a, x
    c = matmul b, x
    d = matmul c, x
    e = matmul d, x
    output e)"),
                              *device);
  EXPECT_EQ(executable.arena_bytes(), 2 * 1024);
}

TEST(Runtime, ActivationsStayInTheDevicesLayoutBetweenKernels) {
  const TestDevice device("cpu");
  const Executable executable(ParseGraph(R"(
    x = input f32[2,1,8,8]
    first = input f32[16,1,3,3]
    second = input f32[16,16,3,3]
    a = conv x, first stride=[1,1] padding=[1,1] groups=1
    b = relu a
    c = max_pool b size=[2,2] stride=[2,2] padding=[0,0]
    d = conv c, second stride=[1,1] padding=[1,1] groups=1
    total = sum d axes=[0,1,2,3]
    output total)"),
                              *device);
  EXPECT_THAT(StepKinds(executable), testing::Each("kernel"));
}

TEST(Runtime, ThePiecesOfAConcatenationAreMadeInIt) {
  const TestDevice device("cpu");
  const auto join = [](const Tensor& x) {
    return Concat({Reshape(Tanh(x), {2, 12}), Reshape(Exp(x), {2, 12})}, 1);
  };
  const Tensor x = Draws(1).Values({DType::kF32, {2, 3, 4}});
  const Graph graph = [&] {
    Trace trace;
    trace.Output("y", Softmax(join(trace.Input("x", x.type()))));
    return trace.Finish();
  }();
  EXPECT_THAT(StepKinds(Executable(graph, *device)), testing::Each("kernel"));
  EXPECT_THAT(RunGraph(graph, {{"x", x}}).at("y"), Near(Softmax(join(x)).ToVector(), 1e-6));
}

// New values for the state and one more output, from a tangle of views, reductions and kernels.
// This is what catches a wrong fusion, reuse or placement.
NamedTensors RandomProgram(int seed, const NamedTensors& state) {
  Draws draws(seed);
  Tensors pool;
  for (const auto& [name, tensor] : state) pool.push_back(tensor);
  const auto pick = [&] {
    const int64_t last = std::ssize(pool) - 1;
    return pool[draws.Int(draws.Flip() ? last - 2 : 0, last)];
  };
  for (int64_t remaining = draws.Int(0, 25); remaining > 0; --remaining) {
    const Tensor a = pick();
    const Tensor b = pick();
    const int64_t axis = draws.Int(0, 1);
    const std::vector<std::function<Tensor()>> choices = {
        [&] { return a + b; },
        [&] { return Tanh(a * b); },
        [&] { return Where(Less(a, 0.1), b, -a); },
        [&] { return Transpose(a); },
        [&] { return Reshape(Transpose(Reshape(a, {2, 8})), {4, 4}); },
        [&] { return Matmul(a, b) * 0.25; },
        [&] { return Softmax(a); },
        [&] { return b - Mean(Tanh(a) * b, {axis}, KeepAxes::kYes); },
        [&] { return BroadcastTo(Slice(a, axis, 2, 3), {4, 4}); },
        [&] { return Concat({Slice(a, axis, 1, 4), Slice(b, axis, 0, 1)}, axis); },
        [&] { return Concat({-Slice(a, axis, 1, 4), Tanh(Slice(b, axis, 0, 1))}, axis); },
        [&] {
          const Tensor half = Tanh(Reshape(Slice(a, 0, 0, 2), {2, 2, 2}));
          return Concat({Transpose(Reshape(half, {2, 4})), Reshape(-Slice(b, 0, 2, 4), {4, 2})}, 1);
        },
    };
    pool.push_back(choices[draws.Int(0, std::ssize(choices) - 1)]());
  }
  NamedTensors results = {{"extra", pick()}};
  for (const auto& [name, tensor] : state) {
    if (name != "data") results[name] = pick();
  }
  return results;
}

void CheckRandomPrograms(std::string_view device_name, int count, Communicator* group) {
  const TestDevice device(device_name);
  const TensorType type = {DType::kF32, {4, 4}};
  for (int seed = 0; seed < count; ++seed) {
    Draws draws(seed);
    const NamedTensors state = {
        {"a", draws.Values(type)}, {"b", draws.Values(type)}, {"data", draws.Values(type)}};
    const Graph graph = [&] {
      Trace trace;
      const NamedTensors inputs = {
          {"a", trace.Input("a", type)},
          {"b", trace.Input("b", type)},
          {"data", trace.Input("data", type, Placement::Sharded(seed % 2))}};
      for (const auto& [name, value] : RandomProgram(seed, inputs)) trace.Output(name, value);
      return BucketCollectives(Partition(trace.Finish(), group != nullptr ? group->size() : 1),
                               100);
    }();
    const NamedValues results = RunGraph(graph, state, group);
    for (const auto& [name, value] : RandomProgram(seed, state)) {
      ASSERT_THAT(results.at(name), Near(value.ToVector(), 1e-5)) << name << " of\n"
                                                                  << ToString(graph);
    }
  }
}

TEST(Runtime, RandomProgramsGiveWhatEagerExecutionGives) {
  CheckRandomPrograms("reference", 1000, nullptr);
  CheckRandomPrograms("cpu", 1000, nullptr);
}

TEST(Runtime, RandomProgramsGiveTheSameOnThreeRanks) {
  RunOnRanks(3, [](Communicator& group) { CheckRandomPrograms("cpu", 300, &group); });
}

}  // namespace
}  // namespace lockstep
