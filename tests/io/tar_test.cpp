// tests/data/imagenet_test.cpp packs datasets from tar files, whole and damaged.

#include "lockstep/io/tar.hpp"

#include <fstream>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"

#include "data/archives.hpp"
#include "support/throws.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;

TarIndex index_of_whole(const fs::path& tar) {
  const InputFile file(tar);
  return index_tar(file, {0, static_cast<Index>(file.size())}, "a.tar", [] {});
}

/// By this process, so far.
Index bytes_read() {
  std::string name;
  Index count = 0;
  std::ifstream("/proc/self/io") >> name >> count;
  return count;
}

TEST(Tar, NamesKeepTheirBytesAndMembersTheirPlaces) {
  const testing::TempDir dir;
  const std::vector<std::string> names{"plain", "é 猫", "e\u0301", "caf\xE9",
                                       std::string(150, 'x')};
  for (const std::string& name : names) testing::write_bytes(dir / "in/a" / name, "<" + name + ">");
  for (const char* format : {"--format=gnu", "--format=pax"}) {
    testing::make_tar(dir / "in", dir / "a.tar", format);
    const std::string bytes = read_file(dir / "a.tar");
    const TarIndex index = index_of_whole(dir / "a.tar");
    EXPECT_EQ(index.size(), names.size());
    for (const std::string& name : names) {
      ASSERT_TRUE(index.contains("a/" + name)) << format << ' ' << name;
      const TarMember& member = index.at("a/" + name);
      EXPECT_EQ(bytes.substr(member.offset, member.size), "<" + name + ">");
    }
  }
}

TEST(Tar, OnlyHeadersAreRead) {
  const testing::TempDir dir;
  testing::write_bytes(dir / "in/large", std::string(4U << 20U, 'x'));
  testing::make_tar(dir / "in", dir / "a.tar");
  const Index before = bytes_read();
  if (before == 0) GTEST_SKIP() << "this kernel does not count the bytes that a process reads";
  EXPECT_EQ(index_of_whole(dir / "a.tar").at("large").size, 4U << 20U);
  EXPECT_LT(bytes_read() - before, 4096);
}

TEST(Tar, ASparseFileIsNotPlain) {
  const testing::TempDir dir;
  testing::write_bytes(dir / "in/holes", "x");
  fs::resize_file(dir / "in/holes", 1U << 20U);
  for (const char* format : {"--sparse --format=gnu", "--sparse --format=pax"}) {
    testing::make_tar(dir / "in", dir / "a.tar", format);
    const bool whole = fs::file_size(dir / "a.tar") > 1U << 20U;  // Where files have no holes.
    EXPECT_EQ(index_of_whole(dir / "a.tar").at("holes").plain, whole) << format;
  }
}

TEST(Tar, AMemberThatClaimsMoreThanIsStoredIsNotPlain) {
  const testing::TempDir dir;
  testing::write_bytes(dir / "in/a", "x");
  testing::make_tar(dir / "in", dir / "a.tar", "--format=pax --pax-option=SCHILY.realsize:=99999");
  EXPECT_FALSE(index_of_whole(dir / "a.tar").at("a").plain);
}

TEST(Tar, EveryCutIsCalledOne) {
  const testing::TempDir dir;
  testing::write_bytes(dir / "in/a", "one");
  testing::write_bytes(dir / "in" / std::string(150, 'x'), "two");
  testing::make_tar(dir / "in", dir / "a.tar", "--format=pax");
  const std::string bytes = read_file(dir / "a.tar");
  for (std::size_t size = 0; size < bytes.find("one") + 1024; size += 128) {
    EXPECT_THAT([&] { index_of_whole(dir.write("cut.tar", bytes.substr(0, size))); },
                testing::throws_with<BadInput>("a.tar is truncated"))
        << size;
  }
}

}  // namespace
}  // namespace lockstep::io
