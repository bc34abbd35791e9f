#include <set>
#include <sstream>

#include <gmock/gmock.h>

#include "lockstep/io/files.hpp"

#include "run/job/stored_plan.hpp"
#include "support/scoped_variable.hpp"
#include "support/temp_dir.hpp"
#include "support/world.hpp"

namespace lockstep::run {
namespace {

using testing::world;

/// A device that does nothing but keep lines of text.
struct Chooser final : device::Device {
  std::string choices() const override {
    std::string text;
    for (const std::string& line : lines) text += line + '\n';
    return text;
  }
  void recall(const std::string& choices) override {
    std::istringstream text(choices);
    for (std::string line; std::getline(text, line);) lines.insert(line);
  }

  const device::DeviceInfo& info() const override { return about; }
  std::size_t free_bytes(int /*ranks_on_host*/) override { return 0; }
  device::Memory allocate(std::size_t /*bytes*/) override { return {nullptr, nullptr}; }
  void upload(void* /*target*/, std::span<const std::byte> /*source*/) override {}
  void download(std::span<std::byte> /*target*/, const void* /*source*/) override {}
  void synchronize() override {}
  void while_waiting(std::function<void()> /*poll*/) override {}
  device::Queue queue() override { return {}; }
  std::shared_ptr<const device::ConvKernel> convolution(
      const device::ConvProblem& /*problem*/) override {
    return nullptr;
  }
  std::unique_ptr<device::Program> compile(std::vector<device::Launch> /*launches*/) override {
    return nullptr;
  }

  device::DeviceInfo about;
  std::set<std::string> lines;
};

/// A job in which each rank makes a choice of its own. Gives how many it was told of at the start.
std::size_t recalled_on(const std::string& model, const std::string& choice) {
  Log log;
  const Job job{.world = &world(), .log = &log};
  const Hardware hardware{
      .lanes = {1, 1}, .device = std::make_unique<Chooser>(), .platform = {{"device", model}}};
  const StoredPlan stored(job, hardware);
  std::set<std::string>& lines = dynamic_cast<Chooser&>(*hardware.device).lines;
  const std::size_t recalled = lines.size();
  lines.insert(choice + std::to_string(world().rank()));
  stored.update();
  return recalled;
}

TEST(StoredPlan, GathersEveryRanksChoicesForLaterJobsOnTheSamePlatform) {
  const testing::TempDir cache;
  const testing::ScopedVariable home("XDG_CACHE_HOME", (cache / "cache").string());
  EXPECT_EQ(recalled_on("H100", "a"), 0);
  EXPECT_EQ(recalled_on("H100", "b"), world().size());
  EXPECT_EQ(recalled_on("H100", "b"), 2 * world().size());
  EXPECT_EQ(recalled_on("A100", "a"), 0);
}

TEST(StoredPlan, ACacheThatCannotBeWrittenIsNoError) {
  const testing::TempDir cache;
  io::write_file(cache / "file", "");
  const testing::ScopedVariable home("XDG_CACHE_HOME", (cache / "file").string());
  EXPECT_EQ(recalled_on("H100", "a"), 0);
  EXPECT_EQ(recalled_on("H100", "a"), 0);
}

}  // namespace
}  // namespace lockstep::run
