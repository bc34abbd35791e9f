#include "lockstep/io/outputs.hpp"

#include <gmock/gmock.h>
#include <sys/xattr.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"

#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using testing::throws_with;

constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;

class Replacing : public ::testing::Test {
 protected:
  /// A file says whose it is.
  static Origin by_first_word(const fs::path& file) {
    if (has_text(file, "other")) return Origin::other_job;
    return same_job_if(has_text(file, "same"));
  }

  std::map<std::string, std::string> all_files() const {
    std::map<std::string, std::string> files;
    for (const fs::path& file : fs::recursive_directory_iterator(dir_.path())) {
      if (!fs::is_directory(file)) files[file.lexically_relative(dir_.path())] = read_file(file);
    }
    return files;
  }
  fs::perms mode_of(const std::string& name) const { return fs::status(dir_ / name).permissions(); }

  testing::TempDir dir_;
  std::optional<Outputs> files_{std::in_place, dir_.path(), "is not ours"};
};

TEST_F(Replacing, GoesByEachFilesOrigin) {
  dir_.write("a", "same");
  dir_.write("stale", "same");
  dir_.write("sub/b", "other");
  dir_.write("empty", "");
  dir_.write("earlier-1/b", "older");
  dir_.write("unnamed", "mine");
  files_->expect({"a", "stale", "sub/b", "empty"}, by_first_word);
  for (const char* name : {"a", "sub/b", "empty", "scratch"})
    write_file(files_->drafts() / name, "new");
  EXPECT_THAT(files_->commit(), HasSubstr("earlier-2"));
  files_.reset();
  EXPECT_THAT(all_files(), ElementsAre(Pair("a", "new"), Pair("earlier-1/b", "older"),
                                       Pair("earlier-2/sub/b", "other"), Pair("empty", "new"),
                                       Pair("sub/b", "new"), Pair("unnamed", "mine")));
}

TEST_F(Replacing, ChangesNothingIfAnUnknownFileComesMeanwhile) {
  dir_.write("a", "same");
  dir_.write("b", "other");
  files_->expect({"a", "b", "c"}, by_first_word);
  for (const char* name : {"a", "b", "c"}) write_file(files_->drafts() / name, "new");
  dir_.write("c", "mine");
  EXPECT_THAT([&] { files_->commit(); }, throws_with<BadInput>("c exists, and is not ours"));
  EXPECT_THROW(files_->expect({"c"}, by_first_word), BadInput);
  files_.reset();
  EXPECT_THAT(all_files(), ElementsAre(Pair("a", "same"), Pair("b", "other"), Pair("c", "mine")));
}

TEST_F(Replacing, KeepsPermissionsAndLendsThemToNewFiles) {
  fs::permissions(dir_.write("a", "same"), kPrivate);
  fs::permissions(dir_.write("sub/b", "other"), kPrivate | fs::perms::group_read);
  fs::permissions(dir_ / "sub", fs::perms::owner_all);
  files_->expect({"a", "new", "sub/b"}, by_first_word);
  EXPECT_EQ(fs::status(files_->drafts()).permissions() & fs::perms::all, fs::perms::owner_all);
  for (const char* name : {"a", "new", "sub/b"}) write_file(files_->drafts() / name, "new");
  files_->commit();
  EXPECT_EQ(mode_of("a"), kPrivate);
  EXPECT_EQ(mode_of("new"), kPrivate);
  EXPECT_EQ(mode_of("sub/b"), kPrivate | fs::perms::group_read);
  EXPECT_EQ(mode_of("earlier-1/sub") & fs::perms::all, fs::perms::owner_all);

  write_file(dir_ / "sub/b", "again", dir_ / "a");
  write_file(dir_ / "like", "", dir_ / "a");
  EXPECT_EQ(mode_of("sub/b"), kPrivate | fs::perms::group_read);
  EXPECT_EQ(mode_of("like"), kPrivate);
}

TEST_F(Replacing, KeepsAnAccessList) {
  constexpr const char* kName = "system.posix_acl_access";
  // As from `setfacl -m u:7:r` on a private file: owner, user 7, group, mask and others.
  const std::string list =
      "\2\0\0\0"
      "\1\0\6\0\xff\xff\xff\xff"
      "\2\0\4\0\7\0\0\0"
      "\4\0\0\0\xff\xff\xff\xff"
      "\x10\0\4\0\xff\xff\xff\xff"
      "\x20\0\0\0\xff\xff\xff\xff"s;
  const fs::path file = dir_.write("a", "same");
  if (setxattr(file.c_str(), kName, list.data(), list.size(), 0) != 0) {
    GTEST_SKIP() << "this file system has no access lists";
  }
  write_file(file, "new");
  std::string found(list.size(), ' ');
  getxattr(file.c_str(), kName, found.data(), found.size());
  EXPECT_EQ(found, list);
}

TEST_F(Replacing, RemovesTheDraftsOfJobsLongDead) {
  const auto old = fs::file_time_type::clock::now() - std::chrono::hours(25);
  fs::last_write_time(dir_.write(".drafts-killed/a", "half"), old);
  dir_.write(".drafts-living/a", "growing");
  for (const char* name : {".drafts-killed", ".drafts-living"})
    fs::last_write_time(dir_ / name, old);
  files_->drafts();
  EXPECT_THAT(all_files(), ElementsAre(Pair(".drafts-living/a", "growing")));
}

}  // namespace
}  // namespace lockstep::io
