#include "lockstep/tools/diff.hpp"

#include <cmath>

#include <gmock/gmock.h>

namespace lockstep::tools {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Diff : public ::testing::Test {
 protected:
  Diff() {
    for (const Index step : {1, 2, 3}) a_.history.train.append(step, {{"loss", 1}, {"lr", 0}});
    a_.history.eval.append(3, {{"mAP", NAN}});
    a_.model = {{"bias", Tensor::zeros(DType::f32, {2})},
                {"weight", Tensor::zeros(DType::f32, {2})}};
    b_ = a_;
  }

  Outcome a_;
  Outcome b_;
};

TEST_F(Diff, EqualBitsAreEqual) {
  EXPECT_THAT(differences(a_, b_), ElementsAre());
}

TEST_F(Diff, NamesTheFirstStepInAnyColumn) {
  b_.history.train.columns["loss"][2] = 5;
  b_.history.train.columns["lr"][1] = -0.0;
  EXPECT_THAT(differences(a_, b_), ElementsAre(HasSubstr("/train/lr first differs at step 2")));
}

TEST_F(Diff, ARunDiffersFromItsBeginning) {
  b_.history.train.append(4, {});
  b_.history.eval = {};
  EXPECT_THAT(differences(a_, b_),
              ElementsAre("/train first differs at step 4, which only the second has",
                          "/eval first differs at step 3, which only the first has"));
}

TEST_F(Diff, NamesTheTensor) {
  b_.model["weight"].as<float>()[1] = 0.25;
  EXPECT_THAT(differences(a_, b_), ElementsAre(HasSubstr("/model/weight differs, by up to 0.25")));
  b_.model["bias"] = Tensor::zeros(DType::f32, {1, 2});
  EXPECT_THAT(differences(a_, b_), ElementsAre(HasSubstr("/model/bias differs, shape")));
  b_.model.erase("bias");
  EXPECT_THAT(differences(a_, b_), ElementsAre("/model/bias is only in the first"));
}

TEST_F(Diff, FallsBackOnFingerprints) {
  b_.model.clear();
  EXPECT_THAT(differences(a_, b_), ElementsAre());
  b_.history.fingerprint = "other";
  EXPECT_THAT(differences(a_, b_), ElementsAre(HasSubstr("fingerprints")));
}

}  // namespace
}  // namespace lockstep::tools
