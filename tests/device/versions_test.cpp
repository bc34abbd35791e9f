#include "device/versions.hpp"

#include <gmock/gmock.h>

namespace lockstep::device {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

TEST(Versions, ThatDoNotFitAreNamed) {
  EXPECT_FALSE(library_mismatch({12040, 91901, 91900, 12090}));
  EXPECT_FALSE(library_mismatch({12040, 91900, 92000, 12000}));
  EXPECT_THAT(library_mismatch({12040, 91900, 90501, 12040}),
              Optional(HasSubstr("cuDNN 9.5.1 was loaded, and this build needs 9.19.0")));
  EXPECT_THAT(library_mismatch({13000, 91900, 91900, 12090}),
              Optional(HasSubstr("is for CUDA 12.9, and this build is for 13.0")));
}

}  // namespace
}  // namespace lockstep::device
