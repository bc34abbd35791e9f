#include "lockstep/run/job/launch.hpp"

#include <gmock/gmock.h>

#include "lockstep/run/job/time_limit.hpp"

namespace lockstep::run {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Optional;
using Names = std::vector<std::string>;

TEST(Launch, ShowsTheFirstLineOnWhichRanksDisagree) {
  const Names hosts = {"a", "a", "b"};
  EXPECT_FALSE(disagreement(Names{"T4", "T4", "T4"}, hosts));
  EXPECT_EQ(disagreement(Names{"T4", "T4", "T40"}, hosts),
            "rank 0 on a has 'T4', but rank 2 on b has 'T40'");
  EXPECT_EQ(disagreement(Names{"x\nlr 1\ny\n", "x\nlr 2\nz\n", ""}, hosts),
            "rank 0 on a has 'lr 1', but rank 1 on a has 'lr 2'");
  EXPECT_EQ(disagreement(Names{"x\n", "x\ny\n", "x\n"}, hosts),
            "rank 0 on a has nothing, but rank 1 on a has 'y'");
}

TEST(Launch, SaysWhenRanksShareAGpu) {
  const Names hosts = {"a", "b", "b", "b"};
  EXPECT_FALSE(gpu_sharing(Names{"", "", "", ""}, hosts));
  EXPECT_FALSE(gpu_sharing(Names{"p", "q", "r", "s"}, hosts));
  EXPECT_THAT(gpu_sharing(Names{"p", "q", "r", "q"}, hosts),
              Optional(AllOf(HasSubstr("ranks 1 and 3"), HasSubstr("b has 3 ranks on 2 GPUs"))));
}

TEST(TimeLimit, IsWrittenWithAUnitOrAsSlurmDoes) {
  const std::map<std::string, double> good = {
      {"90", 90},     {"0.5s", 0.5},   {"1.5m", 90},        {"4h", 14400},
      {"2d", 172800}, {"59:30", 3570}, {"26:00:01", 93601}, {"1-02:00:01", 93601}};
  for (const auto& [text, seconds] : good) EXPECT_EQ(parse_duration(text), seconds) << text;
  for (const char* text : {"", "h", "-5", "1e3", "nan", "inf", "5 m", "1h30m", "1:", ":1",
                           "1:2:3:4", "1-12", "1-12:00", "UNLIMITED"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(TimeLimit, AllowsForTheSaveAndForAnEvaluation) {
  const Durations longest{.step = 1, .save = 10, .evaluation = 100};
  EXPECT_TRUE(has_time(60, longest, false));
  EXPECT_FALSE(has_time(15, longest, false));
  EXPECT_FALSE(has_time(110, longest, true));
  EXPECT_TRUE(has_time(200, longest, true));
  EXPECT_TRUE(has_time(1, {}, true));
  EXPECT_FALSE(has_time(0, {}, false));
}

}  // namespace
}  // namespace lockstep::run
