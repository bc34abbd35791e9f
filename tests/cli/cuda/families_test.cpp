// Every family of models, thin, in every precision and on each simulated GPU.

#include <algorithm>
#include <cmath>

#include "cli/cuda/simulated.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

struct Family {
  std::string name;
  std::string recipe;
  std::string data;
  /// The loss scale halves at each step until the gradients fit, and only then is there an update.
  int fp16_steps = 0;
  Words settings;

  friend std::ostream& operator<<(std::ostream& out, const Family& f) { return out << f.name; }
};

std::vector<Family> families() {
  const Words reid{"model.width=4", "model.blocks=[1,1,2,1]", "image.size=[48,32]",
                   "sampler.per_identity=2"};
  const Words detector{"image.size=[64,64]", "optimizer.lr=1e-6"};
  return {
      {"Classify", "quickstart", "classes", 4, {"batch=7", "lanes=7", "image.size=[16,16]"}},
      {"Bot", "reid/bot-r50", "data", 6, reid},
      {"Sbs", "reid/sbs-r50", "data", 10,
       reid + Words{"freeze.steps=1", "loss.memory.weight=0.1", "loss.memory.size=30"}},
      {"Mgn", "reid/mgn-r50-ibn", "data", 8, reid + Words{"freeze.steps=1"}},
      {"Darknet", "detect/yolo-fastest-bccd", "shapes", 12, detector + Words{"batch=3"}},
      {"PpYolo", "detect/ppyolo", "shapes", 20,
       detector + Words{"batch=3", "augment.sizes=[32,64]", "model.backbone=resnet18_vd",
                        "model.width=0.125", "model.neck.width=0.0625"}},
      {"DbNet", "text/dbnet-r18", "pages", 6,
       detector + Words{"batch=3", "eval.size=[64,64]", "model.fpn_channels=8", "model.width=4"}},
  };
}

class EachFamily : public Simulated, public ::testing::WithParamInterface<Family> {
 protected:
  EachFamily() {
    write_class_folders(dir_ / "classes");
    write_coco(dir_ / "shapes", {.train = 8, .val = 3});
    for (const auto& [split, count] : {std::pair("train", 4), std::pair("val", 2)}) {
      std::string list;
      for (const Scene& page : make_scenes({.train = count, .val = count}, split)) {
        const std::string name = fmt::format("{}/{}.ppm", split, page.number);
        dir_.write("pages/" + name, page.image);
        list += name + "\t" + R"([{"points": [[8, 10], [56, 10], [56, 34], [8, 34]]}])" + "\n";
      }
      dir_.write(fmt::format("pages/{}.txt", split), list);
    }
  }

  static Words training_in(const std::string& precision, const std::string& out, int steps) {
    const Family& family = GetParam();
    return Words{"train", family.recipe, "--data", family.data, "--out", out, "--threads", "1"} +
           set(Words{"model.weights=none", "batch=6", "lanes=3", "precision=" + precision,
                     fmt::format("steps={}", steps)} +
               family.settings);
  }

  /// Trains into "1" and into a folder for each other rank count.
  void expect_same_bits(const std::string& gpu, int capability, const std::string& precision,
                        int steps, const std::vector<int>& other_ranks) const {
    const int architecture = architecture_for(capability);
    if (architecture == 0) GTEST_SKIP() << "the build has no code for the " << gpu;
    const Words model{"SIMGPU_MODEL=" + gpu};
    const Outcome alone = simulate(training_in(precision, "1", steps), 0, model);
    ASSERT_THAT(alone, succeeds({"simulated " + gpu}));
    EXPECT_GT(counted(alone, fmt::format("modules of PTX for sm_{}", architecture)), 0);
    EXPECT_TRUE(was_updated("1"));
    for (const int ranks : other_ranks) {
      const std::string out = std::to_string(ranks);
      ASSERT_THAT(simulate(training_in(precision, out, steps), ranks, model), succeeds());
      EXPECT_TRUE(identical("1", out));
    }
  }

  /// The optimiser's averages of the gradients stay zero while steps are skipped.
  bool was_updated(const std::string& run) const {
    const io::Hdf5Reader checkpoint = open(run + "/checkpoint.h5");
    return std::ranges::any_of(checkpoint.datasets("/optimizer"), [&](const std::string& name) {
      if (!name.starts_with("exp_avg/") && !name.starts_with("momentum/")) return false;
      const std::vector<float> values = checkpoint.read("/optimizer/" + name).to_floats();
      return std::ranges::any_of(values, [](float value) { return std::isnormal(value); });
    });
  }
};

TEST_P(EachFamily, HasTheSameBitsInBf16OnAnH100) {
  expect_same_bits("H100", 90, "bf16", 4, {2, 3});
}

TEST_P(EachFamily, HasTheSameBitsInFp16OnAT4) {
  expect_same_bits("T4", 75, "fp16", GetParam().fp16_steps, {2});
}

TEST_P(EachFamily, HasTheSameBitsAndTheCpusLossesInFp32OnAnA100) {
  expect_same_bits("A100", 80, "fp32", 3, {2});
  if (IsSkipped() || HasFatalFailure()) return;
  ASSERT_THAT(lockstep(training_in("fp32", "cpu", 3)), succeeds());
  const auto losses = [&](const std::string& run) {
    return open(run + "/results.h5").read("/train/loss").to_floats();
  };
  const std::vector<float> expected = losses("cpu");
  EXPECT_THAT(losses("1"),
              ::testing::Pointwise(::testing::FloatNear(1e-3F * expected[0]), expected));
}

INSTANTIATE_TEST_SUITE_P(Simulated, EachFamily, ::testing::ValuesIn(families()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace lockstep::testing
