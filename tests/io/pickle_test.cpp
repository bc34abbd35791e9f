// Files are put together here by hand, to reach what PyTorch never writes. What it does write is
// tested in tests/peers/test_pickles.py.

#include <array>
#include <random>
#include <string>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/weights.hpp"

#include "support/pickles.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::io {
namespace {

using namespace std::string_literals;
using namespace testing::pickles;
using testing::TempDir;
using testing::throws_with;

class Weights : public ::testing::Test {
 protected:
  NamedTensors read(const std::string& contents) const {
    return read_weights(dir_.write("w.pth", contents));
  }
  auto reading(const std::string& contents) const {
    return [this, contents] { read(contents); };
  }

  TempDir dir_;
};

TEST_F(Weights, EveryFormatGivesTheSameTensor) {
  const NamedTensors expected{{"w", Tensor::from_floats({2, 2}, std::array{1.F, 4.F, 2.F, 5.F})}};
  for (const std::string& file : samples()) EXPECT_EQ(read(file), expected);
}

TEST_F(Weights, EveryTruncationIsRefused) {
  for (const std::string& file : samples()) {
    for (std::size_t size = 0; size < file.size(); ++size) {
      EXPECT_THAT(reading(file.substr(0, size)), throws_with<BadInput>("w.pth")) << size;
    }
  }
}

TEST_F(Weights, MutatedFilesAreReadOrRefused) {
  std::mt19937 random(5);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int refused = 0;
  for (const std::string& sound : samples()) {
    for (int round = 0; round < 1500; ++round) {
      std::string file = sound;
      for (int edit = 0; edit <= round % 3; ++edit) {
        const std::size_t at = random() % file.size();
        if (round % 5 == 0) {
          file.insert(at, sound.substr(random() % sound.size(), random() % 16));
        } else {
          file[at] = static_cast<char>(random());
        }
      }
      try {
        for (const auto& [name, found] : read(file)) {
          ASSERT_EQ(found.bytes.size(), element_count(found.shape) * size_of(found.dtype));
        }
      } catch (const BadInput&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 2000);
}

TEST_F(Weights, WhatAPickleWouldCallIsOnlyData) {
  const std::filesystem::path folder = dir_ / "made";
  const std::string request = call("os", "mkdir", text(folder.string()));
  EXPECT_EQ(read(zip_file(dict(text("hook") + request + text("w") + tensor(0, {}, {})))).size(), 1);
  EXPECT_THAT(reading(pickle(request)), throws_with<BadInput>("no named tensors"));
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST_F(Weights, ATensorMustLieWithinItsStorage) {
  constexpr Index kHuge = Index{1} << 62U;
  for (const std::string& outside :
       {tensor(0, {7}, {1}), tensor(6, {}, {}), tensor(-1, {1}, {1}), tensor(5, {2}, {-1}),
        tensor(0, {-1}, {1}), tensor(0, {2, 3}, {1}), tensor(0, {5}, {kHuge}),
        tensor(0, {kHuge, 4}, {0, 0})}) {
    EXPECT_THAT(reading(zip_file(dict(text("w") + outside))),
                throws_with<BadInput>("'w' reaches beyond"));
  }
}

TEST_F(Weights, ASmallFileCannotAskForMuch) {
  EXPECT_THAT(reading(zip_file(dict(text("w") + tensor(0, {Index{1} << 62U}, {0})))),
              throws_with<BadInput>("the limit for a file"));
  EXPECT_THAT(reading(pickle("\x8e" + raw(~0ULL))), throws_with<BadInput>("ends too early"));
  EXPECT_THAT(reading(pickle(std::string(1'100'000, 'N'))),
              throws_with<BadInput>("1000000 objects"));
  EXPECT_THAT(reading(pickle(')' + std::string(500'000, '\x85'))),
              throws_with<BadInput>("no named tensors"));
}

TEST_F(Weights, ObjectsThatContainThemselvesEnd) {
  const std::string remember = "q\1";
  const std::string recall = "h\1";
  EXPECT_THAT(reading(pickle('}' + remember + text("model") + recall + 's')),
              throws_with<BadInput>("no named tensors"));
  const std::string module =
      call("net", "Net", "") + remember + dict(text("_modules") + dict(text("a") + recall)) + 'b';
  EXPECT_THAT(reading(pickle(module)), throws_with<BadInput>("contain each other"));
}

TEST_F(Weights, AFlippedBitInAZipIsNoticed) {
  std::string file = zip_file(checkpoint());
  file[file.find(six_floats()) + 5] = 1;
  EXPECT_THAT(reading(file), throws_with<BadInput>("w/data/0", "checksum"));
}

TEST_F(Weights, AZipMayHaveNoChecksums) {
  std::string file = zip_file(checkpoint());
  const NamedTensors expected = read(file);
  file.replace(file.rfind("PK\1\2") + 16, 4, u32(0));
  EXPECT_EQ(read(file), expected);
}

TEST_F(Weights, AChoiceBetweenModelsIsTheUsers) {
  const std::string model = dict(text("w") + tensor(0, {}, {}));
  EXPECT_EQ(read(zip_file(dict(text("student") + model + text("optimizer") + model))).size(), 1);
  EXPECT_THAT(reading(zip_file(dict(text("student") + model + text("teacher") + model))),
              throws_with<BadInput>("'student' and 'teacher'"));
  EXPECT_THAT(
      reading(zip_file(dict(text("w") + tensor(0, {}, {}) + text("module.w") + tensor(1, {}, {})))),
      throws_with<BadInput>("with a prefix and without"));
}

TEST_F(Weights, DarknetsHeaderHasTwoLengths) {
  const NamedTensors expected{
      {kDarknetTensor, Tensor::from_floats({6}, std::array{0.F, 1.F, 2.F, 3.F, 4.F, 5.F})}};
  const std::string current = raw(std::array{0, 2, 5}) + raw(Index{64}) + six_floats();
  EXPECT_EQ(read(current), expected);
  EXPECT_EQ(read(raw(std::array{0, 1, 0, 64}) + six_floats()), expected);
  EXPECT_THAT(reading(current + 'x'), throws_with<BadInput>("ends too early"));
  EXPECT_THAT(reading(current.substr(0, 20)), throws_with<BadInput>("ends too early"));
}

TEST_F(Weights, TheUsualWrongFilesAreRecognised) {
  EXPECT_THAT(reading("version https://git-lfs"), throws_with<BadInput>("git lfs pull"));
  EXPECT_THAT(reading("<!doctype html>"), throws_with<BadInput>("web page"));
  EXPECT_THAT(reading("\x1f\x8b\x08"), throws_with<BadInput>("gunzip"));
  EXPECT_THAT(reading(std::string(600, '\0')), throws_with<BadInput>("not a weights file"));
  EXPECT_THAT(reading(zip_of({{"w.pth", "x"}})), throws_with<BadInput>("Unpack it"));
}

}  // namespace
}  // namespace lockstep::io
