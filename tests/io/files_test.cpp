#include "lockstep/io/files.hpp"

#include <array>
#include <csignal>
#include <filesystem>
#include <future>
#include <random>
#include <thread>

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/hdf5/columns.hpp"

#include "support/scoped_variable.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;
using testing::contents_of;
using ::testing::ElementsAre;
using testing::TempDir;
using testing::throws_with;
using ::testing::UnorderedElementsAre;

std::vector<std::string> names_in(const TempDir& dir) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(dir.path()))
    names.push_back(entry.path().filename());
  return names;
}

std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

/// Makes writes fail part of the way, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit limit{bytes, usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &usual_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit usual_{};
  void (*handler_)(int);
};

TEST(InputFile, ReadsRangesAndRefusesWhatIsNoFile) {
  const TempDir dir;
  const InputFile file(dir.write("a", "0123456789"));
  std::string part(3, ' ');
  file.read(7, std::as_writable_bytes(std::span(part)));
  EXPECT_EQ(part, "789");
  EXPECT_THAT([&] { file.read(8, std::as_writable_bytes(std::span(part))); },
              throws_with<BadInput>("damaged"));

  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  EXPECT_THAT([&] { read_file(dir / "pipe"); }, throws_with<BadInput>("not a regular file"));
  EXPECT_THAT([&] { read_file(dir.path()); }, throws_with<BadInput>("a folder"));
  EXPECT_THAT([&] { read_file(dir / "{gone}"); }, throws_with<BadInput>("{gone}", "No such"));
}

TEST(AtomicFile, AppearsOnCommitAndKeepsThePrevious) {
  const TempDir dir;
  for (const char* text : {"one", "two", "three"}) {
    AtomicFile file(dir / "now");
    file.append(text);
    EXPECT_NE(contents_of(dir / "now"), text);
    file.commit(dir / "before");
  }
  AtomicFile(dir / "now").append("abandoned");
  EXPECT_EQ(read_file(dir / "now"), "three");
  EXPECT_EQ(read_file(dir / "before"), "two");
  EXPECT_THAT(names_in(dir), UnorderedElementsAre("now", "before"));

  write_file(dir / "new/folder/file", "");
  EXPECT_EQ(read_file(dir / "new/folder/file"), "");
  EXPECT_THAT([&] { write_file(dir / "now/file", ""); }, throws_with<Failure>("cannot write"));
}

[[noreturn]] void save_until_killed(const TempDir& dir, const std::string& contents) noexcept {
  for (;;) {
    AtomicFile file(dir / "now");
    file.append(contents);
    file.commit(dir / "before");
  }
}

TEST(AtomicFile, SurvivesBeingKilledAtAnyMoment) {
  const TempDir dir;
  const std::string whole(100'000, 'x');
  dir.write("now", whole);
  dir.write("before", whole);
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) save_until_killed(dir, whole);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 8000));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    EXPECT_EQ(read_file(dir / "now").size(), whole.size());
    EXPECT_EQ(read_file(dir / "before").size(), whole.size());
  }
  remove_unfinished_files(dir.path());
  EXPECT_THAT(names_in(dir), UnorderedElementsAre("now", "before"));
}

TEST(UserCacheDir, FollowsXdg) {
  const testing::ScopedVariable home("HOME", "/home/someone");
  const testing::ScopedVariable xdg("XDG_CACHE_HOME", "/fast");
  EXPECT_EQ(user_cache_dir(), "/fast");
  xdg.set("relative");
  EXPECT_EQ(user_cache_dir(), "/home/someone/.cache");
}

constexpr std::array kValues{1.F, 2.F, 3.F, 4.F, 5.F, 6.F};
constexpr std::array kTypes{DType::f32, DType::bf16, DType::f16, DType::f64,
                            DType::i32, DType::i64,  DType::u8};

Hdf5Writer sample_writer() {
  Hdf5Writer writer;
  writer.write("train/step", std::vector<std::int32_t>{1, 2});
  writer.write("names", std::vector<std::string>{"", "Straße"});
  writer.set_attribute("/", "status", "done");
  return writer;
}

void save_with_images(const fs::path& path) {
  const TempDir scratch;
  Hdf5Columns columns(scratch.path());
  columns.append("images", bytes_of("first"));
  columns.append("images", bytes_of("second"));
  Hdf5Writer rest = sample_writer();
  columns.save(rest, path);
}

TEST(Hdf5, TensorsComeBackInEveryTypeAndShape) {
  const TempDir dir;
  NamedTensors tensors{{"a/scalar", Tensor::from_floats({}, std::array{3.F})},
                       {"a/b/empty", Tensor::zeros(DType::i64, {0, 4})}};
  for (const DType dtype : kTypes) {
    tensors[std::string(to_string(dtype))] = Tensor::from_floats({2, 1, 3}, kValues, dtype);
  }
  Hdf5Writer writer;
  for (const auto& [name, tensor] : tensors) writer.write("/model/" + name, tensor);
  writer.save(dir / "f.h5");

  const Hdf5Reader reader(dir / "f.h5");
  NamedTensors found;
  for (const auto& name : reader.datasets("model")) found[name] = reader.read("model/" + name);
  EXPECT_EQ(found, tensors);
  // The library's own conversion shows that the 16-bit types are described rightly.
  EXPECT_THAT(reader.read_array<float>("model/bf16"), ::testing::ElementsAreArray(kValues));
  EXPECT_THAT(reader.read_array<float>("model/fp16"), ::testing::ElementsAreArray(kValues));
}

TEST(Hdf5, ArraysAndAttributesComeBack) {
  const TempDir dir;
  const std::string long_text(200'000, 'r');
  Hdf5Writer writer = sample_writer();
  writer.write("sums", std::vector<std::uint64_t>{~0ULL});
  writer.write("nobody", std::vector<std::string>{});
  writer.set_attribute("/", "status", "failed");
  writer.set_attribute("/", "exact", true);
  writer.set_attribute("/", "step", 7);
  writer.set_attribute("train/step", "rate", 0.25);
  writer.set_attribute("new/group", "recipe", long_text);
  writer.save(dir / "f.h5");

  const Hdf5Reader reader(dir / "f.h5");
  EXPECT_THAT(reader.read_array<std::int64_t>("train/step"), ElementsAre(1, 2));
  EXPECT_THAT(reader.read_array<std::uint64_t>("sums"), ElementsAre(~0ULL));
  EXPECT_THAT(reader.read_strings("names"), ElementsAre("", "Straße"));
  EXPECT_THAT(reader.read_strings("nobody"), ElementsAre());
  EXPECT_THAT(reader.attribute_names("/"), ElementsAre("exact", "status", "step"));
  EXPECT_EQ(reader.attribute<std::string>("/", "status"), "failed");
  EXPECT_TRUE(reader.attribute<bool>("/", "exact"));
  EXPECT_EQ(reader.attribute<std::int64_t>("/", "step"), 7);
  EXPECT_EQ(reader.attribute<double>("train/step", "rate"), 0.25);
  EXPECT_EQ(reader.attribute<std::string>("new/group", "recipe"), long_text);
  EXPECT_TRUE(reader.contains("new/group"));
}

TEST(Hdf5, MistakesAreNamedAndNothingIsPrinted) {
  const TempDir dir;
  ::testing::internal::CaptureStderr();
  Hdf5Writer writer = sample_writer();
  EXPECT_THAT([&] { writer.write("names", std::vector{1}); }, throws_with<Failure>("twice"));
  EXPECT_THAT([&] { writer.write("names/x", std::vector{1}); }, throws_with<Failure>("HDF5"));
  writer.save(dir / "f.h5");

  const Hdf5Reader reader(dir / "f.h5");
  EXPECT_FALSE(reader.contains("no/such"));
  EXPECT_FALSE(reader.has_attribute("no/such", "x"));
  EXPECT_THAT(reader.datasets("no/such"), ElementsAre());
  EXPECT_THAT([&] { reader.read("no/such"); }, throws_with<BadInput>("f.h5", "no/such"));
  EXPECT_THAT([&] { reader.read("names"); }, throws_with<BadInput>("numbers"));
  EXPECT_THAT([&] { reader.read_strings("train/step"); }, throws_with<BadInput>("text"));
  EXPECT_THAT([&] { reader.attribute("/", "x"); }, throws_with<BadInput>("no attribute x"));
  EXPECT_THAT([&] { reader.attribute<bool>("/", "status"); }, throws_with<BadInput>("is text"));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(Hdf5, BulkDataIsReadFromTheFileThatWasOpened) {
  const TempDir dir;
  save_with_images(dir / "f.h5");
  const Hdf5Reader reader(dir / "f.h5");
  write_file(dir / "f.h5", "another file");

  const Extent extent = reader.extent("images");
  std::string text(extent.size, ' ');
  reader.file()->read(extent.offset, std::as_writable_bytes(std::span(text)));
  EXPECT_EQ(text, "firstsecond");
  EXPECT_TRUE(std::ranges::equal(reader.read("images").bytes, bytes_of(text)));
}

TEST(Hdf5, AnyChangeOutsideBulkDataIsDamage) {
  const TempDir dir;
  save_with_images(dir / "f.h5");
  const Extent bulk = Hdf5Reader(dir / "f.h5").extent("images");
  const std::string whole = contents_of(dir / "f.h5");
  const auto opens = [&](const std::string& contents) {
    try {
      fs::remove(dir / "changed.h5");
      return Hdf5Reader(dir.write("changed.h5", contents)).contains("names");
    } catch (const BadInput& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("changed.h5 is damaged"));
      return false;
    }
  };
  const auto check_at = [&](std::size_t at) {
    std::string altered = whole;
    altered[at] = static_cast<char>(altered[at] ^ (1 << at % 8));
    EXPECT_EQ(opens(altered), at >= bulk.offset && at < bulk.offset + bulk.size) << at;
    EXPECT_FALSE(opens(whole.substr(0, at))) << at;
  };
  for (std::size_t at = 0; at < whole.size(); at += at < 100 ? 1 : 37) check_at(at);
  for (std::size_t at = bulk.offset - 1; at <= bulk.offset + bulk.size && at < whole.size(); ++at) {
    check_at(at);
  }
  EXPECT_FALSE(opens(whole + '\0'));
}

TEST(Hdf5, AFailedSaveKeepsBothFilesAndCanBeRepeated) {
  const TempDir dir;
  dir.write("now", "new");
  dir.write("before", "old");
  Hdf5Writer writer = sample_writer();
  {
    const FileSizeLimit limit(1000);
    EXPECT_THROW(writer.save(dir / "now", dir / "before"), Failure);
  }
  EXPECT_EQ(read_file(dir / "now") + read_file(dir / "before"), "newold");
  EXPECT_THAT(names_in(dir), UnorderedElementsAre("now", "before"));
  writer.save(dir / "now");
  EXPECT_THAT(Hdf5Reader(dir / "now").read_strings("names"), ElementsAre("", "Straße"));
}

TEST(Hdf5, BytesDependNeitherOnTheTimeNorOnOtherThreads) {
  const TempDir dir;
  save_with_images(dir / "first");
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));  // Timestamps count seconds.
  std::vector<std::future<std::string>> files;
  for (const char* name : {"a", "b", "c", "d"}) {
    files.push_back(std::async(std::launch::async, [&dir, name] {
      for (int round = 0; round < 5; ++round) {
        save_with_images(dir / name);
        EXPECT_EQ(Hdf5Reader(dir / name).datasets().size(), 3);
      }
      return read_file(dir / name);
    }));
  }
  for (auto& file : files) EXPECT_TRUE(file.get() == read_file(dir / "first"));
}

}  // namespace
}  // namespace lockstep::io
