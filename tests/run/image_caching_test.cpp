#include "run/data/image_caching.hpp"

#include <gmock/gmock.h>

#include "run/job/spare_memory.hpp"
#include "support/scoped_variable.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::run {
namespace {

using testing::ScopedVariable;

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

class SpareMemory : public ::testing::Test {
 protected:
  SpareMemory() {
    root_.write("proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable: 8388608 kB\n");
  }

  std::size_t spare() const { return spare_host_memory(root_.path()); }

  testing::TempDir root_;
  ScopedVariable per_node_{"SLURM_MEM_PER_NODE", std::nullopt};
  ScopedVariable per_cpu_{"SLURM_MEM_PER_CPU", std::nullopt};
  ScopedVariable per_gpu_{"SLURM_MEM_PER_GPU", std::nullopt};
};

TEST_F(SpareMemory, IsWhatACgroupHasLeftButForItsFiles) {
  EXPECT_EQ(spare(), 8192 * kMebibyte);
  root_.write("proc/self/cgroup", "0::/job/step\n");
  root_.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root_.write("sys/fs/cgroup/job/memory.max", "1000\n");
  root_.write("sys/fs/cgroup/job/memory.stat", "anon 300\nfile 650\nshmem 50\n");
  EXPECT_EQ(spare(), 650);
  root_.write("sys/fs/cgroup/job/memory.high", "200\n");
  EXPECT_EQ(spare(), 0);

  root_.write("proc/self/cgroup", "7:memory:/job\n");
  root_.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
  root_.write("sys/fs/cgroup/memory/job/memory.stat", "shmem 5\ntotal_rss 100\ntotal_shmem 20\n");
  EXPECT_EQ(spare(), 880);
}

TEST_F(SpareMemory, IsNoMoreThanSlurmGranted) {
  const ScopedVariable cpus("SLURM_CPUS_ON_NODE", "4");
  per_cpu_.set("500");
  EXPECT_EQ(spare(), 2000 * kMebibyte);
  per_node_.set("3000");
  EXPECT_EQ(spare(), 3000 * kMebibyte);
  per_cpu_.set(std::nullopt);
  per_node_.set("0");
  EXPECT_EQ(spare(), 8192 * kMebibyte) << "0 means all";
}

TEST(ImageCacheSize, LeavesTheModelAndTheShardsTheirMemory) {
  const MemoryNeeds needs{.models = 30, .passing = 10, .shards = 20};
  EXPECT_EQ(image_cache_size(std::nullopt, 100, needs), 20);
  EXPECT_EQ(image_cache_size(std::nullopt, 50, needs), 0);
  EXPECT_EQ(image_cache_size(60, 100, needs), 60);
  EXPECT_EQ(image_cache_size(90, 100, needs), 70);
}

}  // namespace
}  // namespace lockstep::run
