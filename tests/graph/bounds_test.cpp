// Mistakes that stay inside the arena, where only the plan knows one buffer from the next.

#include <cmath>

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/graph/lowering.hpp"
#include "lockstep/graph/op.hpp"

#include "support/harness.hpp"
#include "support/throws.hpp"

namespace lockstep::testing {
namespace {

using Mistake = void (*)(graph::Lowering&, const graph::Operand& x, const graph::Operand& y);

struct FaultyCopy final : graph::Op {
  explicit FaultyCopy(Mistake its_mistake) : mistake(its_mistake) {}

  std::string_view name() const override { return "faulty_copy"; }
  void lower(graph::Lowering& lower, const graph::Node& node) const override {
    mistake(lower, lower[node.inputs[0]], lower[node.outputs[0]]);
  }

  Mistake mistake;
};

template <int ExtraFloats>
void copy_with_extra(graph::Lowering& lower, const graph::Operand& x, const graph::Operand& y) {
  lower.launch("faulty_copy", [=](graph::Binder& on) {
    device::copy_bytes(on.queue(), on.read(x), on.write(y), 4 * (y.size() + ExtraFloats));
  });
}

void copy_backwards(graph::Lowering& lower, const graph::Operand& x, const graph::Operand& y) {
  lower.launch("faulty_copy", [=](graph::Binder& on) {
    device::copy_bytes(on.queue(), on.write(y), const_cast<void*>(on.read(x)), y.bytes());
  });
}

void copy_from_nowhere(graph::Lowering& lower, const graph::Operand& x, const graph::Operand& y) {
  copy_with_extra<0>(lower, lower.temporary(x.dtype, x.shape), y);
}

TEST(Launch, ThatTakesSixteenBitsForFp32IsRefused) {
  graph::Variables variables;
  const graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  const auto cpu = device::open_cpu({});
  graph::Lowering lower(graph, *cpu, nullptr);
  const auto reading = [&](DType dtype) {
    return [&lower, x = lower.temporary(dtype, {4})] {
      lower.launch("mine", [=](graph::Binder& on) { on.read<float>(x); });
    };
  };
  EXPECT_NO_THROW(reading(DType::f32)());
  EXPECT_THAT(reading(DType::bf16), throws_with<Failure>("launch mine takes a bf16 operand"));
}

class ArenaOnCudaDeathTest : public CudaTest {
 protected:
  void SetUp() override {
    CudaTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    if (!device::open_cuda(0)->info().simulated) GTEST_SKIP() << "only the simulator sees these";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  static float loss_with(Mistake mistake) {
    const Model model = [=](graph::Graph& g) {
      const graph::Type type{DType::f32, {g.batch(), 4}};
      const graph::Value x = emit(g, FaultyCopy(mistake), {g.input("x", type)}, type);
      return loss_of(g, add_bias(g, x, parameter(g, "b", {4})));
    };
    return Bench(model, {.executor = Executor::cuda}).step();
  }

  /// A GPU's fault lasts to the end of the process.
  static void die_of(Mistake mistake) {
    try {
      loss_with(mistake);
    } catch (const Failure&) {
      std::_Exit(1);
    }
  }
};

TEST_F(ArenaOnCudaDeathTest, AnUnwrittenElementIsNan) {
  EXPECT_TRUE(std::isfinite(loss_with(copy_with_extra<0>)));
  EXPECT_TRUE(std::isnan(loss_with(copy_with_extra<-1>)));
}

TEST_F(ArenaOnCudaDeathTest, ALaunchIsHeldToWhatItDeclares) {
  EXPECT_DEATH(die_of(copy_with_extra<1>), "`faulty_copy` writes outside its buffers");
  EXPECT_DEATH(die_of(copy_backwards), "`faulty_copy` writes outside its buffers");
  EXPECT_DEATH(die_of(copy_from_nowhere), "`faulty_copy` reads a buffer that nothing wrote");
}

}  // namespace
}  // namespace lockstep::testing
