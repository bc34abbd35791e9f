#include "lockstep/run/job/hardware.hpp"

#include "lockstep/run/recipe/recipe.hpp"

#include "support/throws.hpp"

namespace lockstep::run {
namespace {

DType precision_on_a_t4(const std::string& word) {
  return choose_precision(
      parse_recipe("task: reid\nprecision: " + word, "r.yaml"),
      {.model = "T4", .native_dtype = DType::f16, .dtypes = {DType::f32, DType::f16}});
}

TEST(Precision, IsTheDevicesOwnOrOneThatItHas) {
  EXPECT_EQ(precision_on_a_t4("auto"), DType::f16);
  EXPECT_EQ(precision_on_a_t4("fp32"), DType::f32);
  EXPECT_THAT([] { precision_on_a_t4("bf16"); },
              testing::throws_with<BadInput>("r.yaml:2", "T4", "fp32 or fp16 or auto"));
}

}  // namespace
}  // namespace lockstep::run
