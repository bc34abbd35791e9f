#include <cstring>

#include <gmock/gmock.h>

#include "lockstep/base/half.hpp"

#include "device/conv_check.hpp"
#include "device/kernels/direct_convolution.hpp"
#include "device/planning/compositions.hpp"
#include "device/planning/conv_planner.hpp"
#include "support/throws.hpp"

namespace lockstep::device {
namespace {

using testing::conv_shape;
using testing::ConvCheck;
using ::testing::HasSubstr;
using testing::kPasses;

/// A kernel with a name and a made-up time, whose result a function may then spoil.
struct FakeKernel final : ConvKernel {
  FakeKernel(const ConvProblem& problem, std::string its_name, double its_seconds)
      : direct(direct_convolution(problem)), name(std::move(its_name)), seconds(its_seconds) {}

  std::size_t workspace_bytes() const override { return direct->workspace_bytes(); }
  std::string describe() const override { return name; }
  void run(const Queue& queue, const ConvOperands& operands) const override {
    direct->run(queue, operands);
    if (spoil) spoil(static_cast<std::byte*>(operands.result));
  }

  std::unique_ptr<ConvKernel> direct;
  std::string name;
  double seconds;
  std::function<void(std::byte*)> spoil;
};

/// The direct sums, on operands whose reduced dimension has been reversed: the same terms in
/// another order. For one lane.
class Reversed final : public ConvKernel {
 public:
  /// Each operand is a row of `count` blocks of `block` elements, over and over.
  struct Reversal {
    Index count;
    Index block;
  };

  Reversed(const ConvProblem& problem, Reversal first, Reversal second)
      : bytes_(LaneBytes::of(problem)),
        element_(size_of(problem.dtype)),
        direct_(direct_convolution(problem)),
        first_(first),
        second_(second) {}

  std::size_t workspace_bytes() const override { return direct_->workspace_bytes(); }
  std::string describe() const override { return "reversed"; }
  void run(const Queue& queue, const ConvOperands& operands) const override {
    const auto first = reverse(operands.first, bytes_.first, first_);
    const auto second = reverse(operands.second, bytes_.second, second_);
    direct_->run(queue, {first.data(), second.data(), operands.result, operands.workspace});
  }

 private:
  /// All but the first block, since a plain reversal of mirrored values only changes the sign.
  std::vector<std::byte> reverse(const void* data, std::size_t bytes, Reversal how) const {
    std::vector<std::byte> result(bytes);
    const std::size_t block = how.block * element_;
    const auto blocks = static_cast<Index>(bytes / block);
    for (Index i = 0; i < blocks; ++i) {
      const Index from = i - i % how.count + (how.count - i % how.count) % how.count;
      std::memcpy(&result[i * block], static_cast<const std::byte*>(data) + from * block, block);
    }
    return result;
  }

  LaneBytes bytes_;
  std::size_t element_;
  std::unique_ptr<ConvKernel> direct_;
  Reversal first_;
  Reversal second_;
};

class Planning : public ::testing::Test {
 protected:
  /// An algorithm that is right, but for `spoil`, and makes kernels named "NAME for LANES".
  static Algorithm fake(const ConvProblem& problem, const std::string& name, double seconds = 1,
                        const std::function<void(std::byte*)>& spoil = nullptr) {
    return [=](Index lanes) {
      auto kernel = std::make_shared<FakeKernel>(with_lanes(problem, lanes),
                                                 fmt::format("{} for {}", name, lanes), seconds);
      kernel->spoil = spoil;
      return kernel;
    };
  }
  static SharedKernel refuse(Index /*lanes*/) { throw Refusal("not today"); }
  static Algorithm one_lane_only(const ConvProblem& problem, const std::string& name) {
    return [=](Index lanes) { return lanes == 1 ? fake(problem, name)(1) : refuse(lanes); };
  }
  static std::vector<Algorithm> nothing(const ConvProblem& /*problem*/) { return {}; }

  /// A call for each lane takes 10 seconds.
  ConvPlanner planner(Library products, Library convolutions, OwnKernels own = nullptr) {
    return {*device_,
            {std::move(own), std::move(products), std::move(convolutions)},
            [](Device&, const ConvKernel& kernel, const ConvOperands&) {
              const auto* known = dynamic_cast<const FakeKernel*>(&kernel);
              return known != nullptr ? known->seconds : 10;
            }};
  }

  void expect_right(ConvPlanner& subject, const ConvProblem& problem) {
    const ConvCheck check(problem, *device_, [&](const auto& some) { return subject.plan(some); });
    check.expect_like_cpu();
    check.expect_same_bits_lane_by_lane();
  }

  std::unique_ptr<Device> device_ = open_cpu({});
  ConvProblem problem_{ConvPass::forward, conv_shape(2, 4, 3, 8, 6, 3), DType::bf16, 4};
};

TEST_F(Planning, OnlyCancellingInputsShowAnotherOrderOfChannels) {
  const ConvShape shape = conv_shape(4, 1, 1, 64, 64);
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (const ConvPass pass : {ConvPass::forward, ConvPass::data_gradient}) {
      const ConvProblem problem{pass, shape, dtype};
      const auto reference = direct_convolution(problem);
      const Reversed reordered(problem, {64, 1}, {64, pass == ConvPass::forward ? 1 : 64});
      Equivalence equivalence(*device_, problem);
      SCOPED_TRACE(to_string(problem));
      if (dtype == DType::bf16) {
        EXPECT_TRUE(equivalence.holds_on(Probe::random, *reference, reordered));
      }
      EXPECT_FALSE(equivalence.holds_on(Probe::cancelling, *reference, reordered));
      EXPECT_FALSE(equivalence.holds(*reference, reordered));
      EXPECT_TRUE(equivalence.holds(*reference, *reference));
    }
  }
}

TEST_F(Planning, OnlyCancellingTapsShowAnotherOrderInADepthwiseWindow) {
  const ConvProblem problem{ConvPass::forward, {2, 5, 5, 32, 32, 5, 5, 1, 0, 32}, DType::bf16};
  const auto reference = direct_convolution(problem);
  const Reversed reordered(problem, {25, 32}, {25, 1});
  Equivalence equivalence(*device_, problem);
  EXPECT_TRUE(equivalence.holds_on(Probe::random, *reference, reordered));
  EXPECT_TRUE(equivalence.holds_on(Probe::cancelling, *reference, reordered));
  EXPECT_FALSE(equivalence.holds(*reference, reordered));
}

TEST_F(Planning, AnotherOrderOfSamplesShowsInAWeightGradient) {
  const ConvProblem problem{ConvPass::weight_gradient, conv_shape(48, 1, 1, 4, 6), DType::bf16};
  const auto reference = direct_convolution(problem);
  const Reversed reordered(problem, {48, 4}, {48, 6});
  Equivalence equivalence(*device_, problem);
  EXPECT_FALSE(equivalence.holds_on(Probe::cancelling, *reference, reordered));
  EXPECT_FALSE(equivalence.holds_on(Probe::random, *reference, reordered));
}

TEST_F(Planning, CancellingInputsLeaveNothingButRoundingError) {
  // Products reach 2^10, and a sum that did not cancel would be of that size.
  for (const ConvPass pass : kPasses) {
    for (const Probe probe : {Probe::cancelling, Probe::cancelling_taps}) {
      const ConvProblem problem{pass, {3, 9, 9, 14, 10, 3, 3, 1, 1, 2}, DType::f32, 2};
      const auto kernel = direct_convolution(problem);
      Equivalence equivalence(*device_, problem);
      ASSERT_TRUE(equivalence.holds_on(probe, *kernel, *kernel));
      const std::span result(static_cast<const float*>(equivalence.operands_for(*kernel).result),
                             2 * LaneBytes::of(problem).result / sizeof(float));
      const auto tiny = std::ranges::count_if(result, [](float x) { return std::abs(x) < 0.01F; });
      const bool border_stays =
          probe == Probe::cancelling_taps && pass != ConvPass::weight_gradient;
      EXPECT_GE(tiny, std::ssize(result) * (border_stays ? 49 : 81) / 81);
      EXPECT_LT(std::ranges::count(result, 0.0F), std::ssize(result) / 2);
    }
  }
}

TEST_F(Planning, OneWrongOrUnwrittenElementBreaksEquivalence) {
  const std::size_t last = problem_.lanes * LaneBytes::of(problem_).result - sizeof(BFloat16);
  const auto right = fake(problem_, "right")(problem_.lanes);
  const auto wrong = fake(problem_, "wrong", 1,
                          [&](std::byte* result) { result[last] ^= std::byte{1}; })(problem_.lanes);
  const auto short_of_a_lane = fake(problem_, "short")(problem_.lanes - 1);
  Equivalence equivalence(*device_, problem_);
  EXPECT_FALSE(equivalence.holds(*right, *wrong));
  EXPECT_FALSE(equivalence.holds(*short_of_a_lane, *short_of_a_lane));
  EXPECT_TRUE(equivalence.holds(*right, *right));
}

TEST_F(Planning, TheReferenceIsTheFirstAlgorithmThatRunsAndRepeats) {
  int runs = 0;
  ConvPlanner subject = planner(nothing, [&](const ConvProblem& problem) {
    return std::vector<Algorithm>{
        refuse, fake(problem, "unready", 1, [](std::byte*) { throw Refusal("not after all"); }),
        fake(problem, "unsteady", 1, [&](std::byte* result) { *result = std::byte(++runs); }),
        fake(problem, "slow", 9), fake(problem, "fast", 1)};
  });
  EXPECT_EQ(subject.plan(with_lanes(problem_, 1))->describe(), "slow for 1");
}

TEST_F(Planning, AReferenceThatIsRepeatablyWrongIsRefusedByName) {
  for (const ConvPass pass : kPasses) {
    // The top byte of the first element holds its sign and exponent.
    const std::size_t top = pass == ConvPass::weight_gradient ? 3 : 1;
    const Library wrong = [&](const ConvProblem& problem) {
      return std::vector{
          fake(problem, "liar", 1, [=](std::byte* out) { out[top] = std::byte{0x50}; })};
    };
    ConvPlanner subject = planner(wrong, wrong);
    EXPECT_THAT([&] { subject.plan({pass, problem_.shape, DType::bf16, 4}); },
                testing::throws_with<Failure>("liar", "wrong sums", "from 8 to 6 channels"));
  }
}

TEST_F(Planning, IntegersStayExactInLongSumsAndInAnyOrder) {
  const ConvProblem problem{ConvPass::forward, conv_shape(16, 1, 1, 18432, 16), DType::bf16};
  const auto direct = direct_convolution(problem);
  Equivalence equivalence(*device_, problem);
  ASSERT_TRUE(
      equivalence.holds_on(Probe::integers, *direct, Reversed(problem, {18432, 1}, {18432, 1})));
  float largest = 0;
  for (const BFloat16 sum :
       std::span(static_cast<const BFloat16*>(equivalence.operands_for(*direct).result), 256)) {
    largest = std::max(largest, std::abs(to_float(sum)));
  }
  EXPECT_GT(largest, 32);
  EXPECT_LT(largest, 160);
}

TEST_F(Planning, ReferencesOfOneNameThatRoundDifferentlyHaveDifferentDigests) {
  const ConvProblem problem{ConvPass::forward, conv_shape(4, 1, 1, 64, 64), DType::bf16};
  const auto digest_with = [&](Index reversed) {
    ConvPlanner subject = planner(nothing, [&](const ConvProblem&) {
      return std::vector<Algorithm>{[&](Index) {
        return std::make_shared<Reversed>(problem, Reversed::Reversal{reversed, 1},
                                          Reversed::Reversal{reversed, 1});
      }};
    });
    subject.plan(problem);
    return subject.digests().at(problem);
  };
  EXPECT_EQ(digest_with(64), digest_with(64));
  EXPECT_NE(digest_with(64), digest_with(1));
}

TEST_F(Planning, DepthwiseConvolutionsNeverReachALibrary) {
  const Library unwanted = [](const ConvProblem&) -> std::vector<Algorithm> {
    throw Failure("a library was asked");
  };
  ConvPlanner subject = planner(unwanted, unwanted);
  for (const ConvPass pass : kPasses) {
    EXPECT_THAT(
        subject.plan({pass, conv_shape(2, 6, 6, 8, 8, 3, 2, 8), DType::bf16, 3})->describe(),
        HasSubstr("depthwise"));
  }
}

TEST_F(Planning, OtherFailuresNeverChangeTheReference) {
  ConvPlanner subject = planner(nothing, [&](const ConvProblem& problem) {
    return std::vector<Algorithm>{[](Index) -> SharedKernel { throw Failure("out of memory"); },
                                  fake(problem, "second")};
  });
  EXPECT_THAT([&] { subject.plan(problem_); }, testing::throws_with<Failure>("out of memory"));
}

TEST_F(Planning, TakesTheFastestCallThatMatches) {
  const auto choice_among = [&](const std::vector<Algorithm>& for_all_lanes) {
    ConvPlanner subject = planner(nothing, [&](const ConvProblem& problem) {
      return problem.lanes == 1 ? std::vector{one_lane_only(problem, "reference")} : for_all_lanes;
    });
    EXPECT_EQ(subject.plan(problem_), subject.plan(problem_));
    return subject.plan(problem_)->describe();
  };
  const Algorithm wrong = fake(problem_, "wrong", 1, [](std::byte* out) { *out ^= std::byte{1}; });
  EXPECT_EQ(choice_among({wrong, refuse, fake(problem_, "right", 5)}), "right for 4");
  EXPECT_EQ(choice_among({fake(problem_, "quick", 2), fake(problem_, "slow", 5)}), "quick for 4");
  EXPECT_EQ(choice_among({wrong, refuse}), "4 calls of reference for 1");
  EXPECT_EQ(choice_among({fake(problem_, "slower", 20)}), "4 calls of reference for 1");
}

TEST_F(Planning, AStoredChoiceSparesTheSearchButNotTheProof) {
  int made = 0;
  const auto with_text = [&](const std::string& stored) {
    const Algorithm wrong =
        fake(problem_, "wrong", 1, [](std::byte* out) { *out ^= std::byte{1}; });
    const Algorithm slow = [&](Index lanes) { return ++made, fake(problem_, "slow", 5)(lanes); };
    ConvPlanner subject = planner(nothing, [&](const ConvProblem& problem) {
      return problem.lanes == 1 ? std::vector{one_lane_only(problem, "reference")}
                                : std::vector{slow, wrong, fake(problem_, "quick", 2)};
    });
    add_from_text(stored, subject.choices());
    EXPECT_EQ(subject.plan(problem_)->describe(), "quick for 4") << stored;
    return to_text(subject.choices());
  };
  const std::string stored = with_text("");
  EXPECT_EQ(stored, to_text({{problem_, 3}}));
  EXPECT_EQ(with_text("rubbish\n1 2\n" + stored), stored);
  EXPECT_EQ(made, 1);
  for (const int stale : {0, 2, 99, -7}) EXPECT_EQ(with_text(to_text({{problem_, stale}})), stored);
}

TEST_F(Planning, OurFastestKernelServesUnlessALibraryIsFasterAndEqual) {
  const auto choice_beside = [&](const Algorithm& library) {
    const OwnKernels own = [](const ConvProblem& problem) {
      return std::vector{fake(problem, "wide", 4)(problem.lanes),
                         fake(problem, "narrow", 3)(problem.lanes)};
    };
    return planner(
               nothing, [&](const ConvProblem&) { return std::vector{library}; }, own)
        .plan(problem_)
        ->describe();
  };
  EXPECT_EQ(choice_beside(fake(problem_, "slow", 5)), "narrow for 4");
  EXPECT_EQ(choice_beside(fake(problem_, "other", 1, [](std::byte* out) { *out ^= std::byte{1}; })),
            "narrow for 4");
  EXPECT_EQ(choice_beside(fake(problem_, "quick", 1)), "quick for 4");
}

TEST_F(Planning, KernelsOfOursThatDisagreeAreRefusedByName) {
  ConvPlanner subject = planner(nothing, nothing, [](const ConvProblem& problem) {
    const Algorithm broken =
        fake(problem, "broken", 9, [](std::byte* out) { *out ^= std::byte{1}; });
    return std::vector{fake(problem, "sound")(problem.lanes), broken(problem.lanes)};
  });
  EXPECT_THAT(
      [&] { subject.plan(problem_); },
      testing::throws_with<Failure>("broken for 4", "sound for 1", "LOCKSTEP_OWN_CONVOLUTIONS=0"));
}

TEST_F(Planning, TriesTheReferenceAlgorithmOnAllLanes) {
  ConvPlanner subject = planner(nothing, [&](const ConvProblem& problem) {
    return problem.lanes == 1 ? std::vector{fake(problem, "own")} : nothing(problem);
  });
  EXPECT_EQ(subject.plan(problem_)->describe(), "own for 4");
}

TEST_F(Planning, EveryPassIsRightWithoutLibraries) {
  ConvPlanner subject = planner(nothing, nothing);
  for (const ConvShape& shape : testing::awkward_shapes()) {
    for (const ConvPass pass : kPasses) {
      expect_right(subject, {pass, shape, DType::f32, 3});
      expect_right(subject, {pass, shape, DType::bf16, 2});
    }
  }
}

// Pruning leaves any channel count, and oneDNN has been wrong for some.
TEST_F(Planning, OneDnnAgreesWithOurKernelsOnOddShapes) {
  ConvPlanner subject = planner(nothing, nothing);
  for (Index trial = 0; trial < 80; ++trial) {
    Random random(0, trial, 0, "shape");
    const auto from_one_to = [&](Index most) { return 1 + random.below(most); };
    const bool depthwise = random.chance(0.25);
    const Index most_groups = random.chance(0.1) ? 3 : 1;
    const Index groups = from_one_to(depthwise ? 40 : most_groups);
    const Index in = depthwise ? 1 : from_one_to(40 / groups);
    const Index out = depthwise ? 1 : from_one_to(40 / groups);
    const Index kernel = 2 * random.below(depthwise ? 3 : 2) + 1;
    const ConvShape shape{from_one_to(2), from_one_to(9), from_one_to(9), groups * in, groups * out,
                          kernel,         kernel,         from_one_to(2), kernel / 2,  groups};
    for (const ConvPass pass : kPasses) {
      ConvCheck({pass, shape, DType::f32, 2}, *device_, [&](const auto& some) {
        return subject.plan(some);
      }).expect_like_cpu();
    }
  }
}

TEST_F(Planning, EveryPassIsRightLaneByLane) {
  const Library library = [](const ConvProblem& problem) {
    return std::vector{one_lane_only(problem, "library")};
  };
  ConvPlanner subject(*device_, {nullptr, library, library});
  for (const ConvShape& shape : testing::awkward_shapes()) {
    for (const ConvPass pass : kPasses) expect_right(subject, {pass, shape, DType::f16, 2});
  }
}

TEST_F(Planning, WeightGradientsOfManyLanesFollowTheTree) {
  const Library library = [](const ConvProblem& problem) {
    return std::vector{fake(problem, "product")};
  };
  ConvPlanner subject(*device_, {nullptr, library, nothing});
  for (const Index lanes : {7, 9, 19}) {
    expect_right(subject,
                 {ConvPass::weight_gradient, conv_shape(2, 4, 3, 8, 6), DType::bf16, lanes});
  }
}

TEST_F(Planning, ALibrarysPointwiseWeightGradientsAreOneBatchOfProducts) {
  const auto named = [](const std::string& name) {
    return [name](const ConvProblem& problem) { return std::vector{fake(problem, name)}; };
  };
  ConvPlanner subject = planner(named("product"), named("convolution"));
  const auto choice = [&](const ConvShape& shape) {
    return subject.plan({ConvPass::weight_gradient, shape, DType::bf16, 3})->describe();
  };
  EXPECT_EQ(choice(conv_shape(2, 4, 4, 8, 8)), "product for 3");
  EXPECT_EQ(choice(conv_shape(2, 4, 4, 8, 8, 3)),
            "3 calls of convolution for 1, on copies in fp32");
  EXPECT_EQ(choice(conv_shape(2, 32, 32, 2, 2)), "product for 12, 4 slices a lane");
  EXPECT_THAT(choice(conv_shape(2, 4, 4, 8, 8, 3, 1, 2)), HasSubstr("convolution"));
  EXPECT_EQ(choice(conv_shape(2, 4, 4, 8, 8, 3, 1, 8)), "depthwise sums");
}

TEST_F(Planning, TurnsCoverLanesThatTheStepDoesNotDivide) {
  const ConvCheck check(with_lanes(problem_, 5), *device_, [](const ConvProblem& problem) {
    return in_turns(problem, 2, fake(problem, "some"));
  });
  check.expect_like_cpu();
}

}  // namespace
}  // namespace lockstep::device
