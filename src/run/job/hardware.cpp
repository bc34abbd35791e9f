#include "lockstep/run/job/hardware.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "lockstep/base/activity.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/comm/versions.hpp"
#include "lockstep/data/image/versions.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/versions.hpp"
#include "lockstep/nn/backbone.hpp"
#include "lockstep/nn/compression.hpp"
#include "lockstep/run/job/launch.hpp"
#include "lockstep/run/job/process.hpp"
#include "lockstep/store/build.hpp"
#include "lockstep/tasks/registry.hpp"

namespace lockstep::run {
namespace {

using device::Backend;

void describe(const comm::Lanes& lanes, Log& log) {
  if (!lanes.ordered()) {
    log.warn("The run is not exact: with `lanes: ranks`, rank counts agree only to rounding.");
    return;
  }
  log.info("Batch {} in {} of {}: this recipe can use up to {}.", lanes.batch(),
           counted(lanes.count(), "lane"), lanes.samples_per_lane(),
           counted(lanes.count(), "rank"));
  if (lanes.even()) return;
  const Index most = lanes.lanes_of(0).size();
  log.warn(
      "{} lanes fall unevenly on {} ranks, so those with {} wait for those with {}. A rank "
      "count that divides {} keeps all busy.",
      lanes.count(), lanes.ranks(), most - 1, most, lanes.count());
}

/// Why some rank has no GPU, or nothing if all have one.
std::string why_no_cuda(comm::World& world, const device::CudaStatus& status) {
  const auto reasons = world.all_gather(status.devices > 0 ? "" : status.why_none);
  const auto hosts = world.all_gather(world.host());
  if (std::ranges::count(reasons, reasons.front()) == world.size()) return reasons.front();
  const auto rank = std::ranges::find_if_not(reasons, &std::string::empty) - reasons.begin();
  return fmt::format("rank {} on {}: {}", rank, hosts[rank], reasons[rank]);
}

void warn_of_binding(const Job& job) {
  if (job.world->any(cpu_binding().leaves_cores_idle(job.world->local_size()))) {
    job.log->warn(
        "mpirun has bound each rank to one core, and others stand idle. Give mpirun "
        "--bind-to none.");
  }
}

bool runs_outside_code(const config::Recipe& recipe) {
  return tasks::is_outside_task(recipe.text("task")) ||
         (recipe.has("model.backbone") && nn::is_outside_backbone(recipe.text("model.backbone")));
}

store::Facts platform_of(const device::DeviceInfo& info, const config::Recipe& recipe) {
  store::Facts facts = info.libraries;
  facts.merge(data::pixel_libraries());
  facts["build"] = store::this_build().identity;
  // The build's identity covers only Lockstep's own sources.
  if (runs_outside_code(recipe))
    facts["program"] = Hasher().add(io::read_file("/proc/self/exe")).hex();
  facts["device"] = info.model;
  return facts;
}

/// Only --mixed-devices lets the ranks' platforms differ.
bool ranks_are_alike(const Job& job, store::Facts platform, Backend backend) {
  platform.merge(comm::library_versions(backend));
  std::string own;
  for (const auto& [name, value] : platform) own += fmt::format("{} {}\n", name, value);
  if (!job.mixed_devices) {
    require_agreement(*job.world, "builds or libraries", own,
                      "They could round differently. Give all hosts the same, or add "
                      "--mixed-devices to give up exactness.");
    return true;
  }
  const auto difference =
      disagreement(job.world->all_gather(own), job.world->all_gather(job.world->host()));
  if (difference) job.log->warn("The run is not exact: {}.", *difference);
  return !difference;
}

void check_devices(const Job& job, const device::DeviceInfo& info) {
  comm::World& world = *job.world;
  if (!job.mixed_devices) {
    require_agreement(world, "device model", info.model,
                      "They would round differently. Ask for hosts of one kind, or add "
                      "--mixed-devices to give up exactness.");
  }
  const auto gpus = world.all_gather(info.uuid);
  if (const auto warning = gpu_sharing(gpus, world.all_gather(world.host()))) {
    job.log->warn("{}", *warning);
  }
}

bool gradients_are_exact(const config::Recipe& recipe, Log& log) {
  if (!nn::compression_of(recipe).lossy()) return true;
  log.warn(
      "The run is not exact: with `gradients.compression: {}`, it repeats and resumes to the same "
      "bits only on the same number of ranks.",
      recipe.text("gradients.compression"));
  return false;
}

}  // namespace

std::unique_ptr<device::Device> open_device(const Job& job, int threads) {
  if (job.backend == Backend::cpu) return device::open_cpu({.threads = threads});
  const device::CudaStatus status = device::probe_cuda();
  if (const std::string obstacle = why_no_cuda(*job.world, status); !obstacle.empty()) {
    if (job.backend) throw BadInput("--device cuda cannot be used: {}", obstacle);
    if (job.world->any(status.unused_gpu || status.devices > 0)) {
      job.log->warn("Chose the CPU, which leaves a GPU idle: {}", obstacle);
    } else {
      job.log->info("Chose the CPU: {}", obstacle);
    }
    return device::open_cpu({.threads = threads});
  }
  if (!job.backend) job.log->info("Chose CUDA: every rank has a GPU.");
  auto gpu = device::open_cuda(job.world->local_rank());
  if (gpu->info().simulated) {
    job.log->info("The GPU is simulated: no time or memory figure below is a real GPU's.");
  }
  gpu->on_slow_launches([log = job.log](const std::string& why) {
    log->warn(
        "A CUDA graph could not be captured, so its work is launched from the host, which is "
        "slower and gives the same bits: {}",
        why);
  });
  return gpu;
}

comm::Lanes lanes_for(const config::Recipe& recipe, int ranks, int rank) {
  const Index batch = recipe.integer("batch");
  const std::string& word = recipe.text("lanes");
  if (word == "ranks") return comm::Lanes::one_per_rank(batch, ranks, rank);
  const Index count = word == "auto" ? comm::default_lanes(batch) : recipe.integer("lanes");
  return {batch, count, ranks, rank};
}

DType choose_precision(const config::Recipe& recipe, const device::DeviceInfo& info) {
  const std::string& word = recipe.text("precision");
  if (word == "auto") return info.native_dtype;
  std::string offered;
  for (const DType dtype : info.dtypes) {
    if (precision_name(dtype) == word) return dtype;
    offered += fmt::format("{} or ", precision_name(dtype));
  }
  throw BadInput("{}: precision {} cannot be used on this device ({}). Use {}auto.",
                 recipe.origin("precision"), word, info.model, offered);
}

int Hardware::loader_threads() const {
  // On the CPU, loading competes with the model, which needs far more time.
  return device->info().backend == Backend::cuda ? threads : static_cast<int>(ceil_div(threads, 4));
}

Hardware choose_hardware(const Job& job, const config::Recipe& recipe,
                         const std::optional<comm::Lanes>& lanes) {
  const ActivityScope activity("opening its device");
  Hardware hardware{
      .lanes = lanes ? *lanes : lanes_for(recipe, job.world->size(), job.world->rank()),
      .threads = job.threads.value_or(job.world->cores())};
  hardware.device = open_device(job, hardware.threads);
  const device::DeviceInfo& info = hardware.device->info();
  check_devices(job, info);
  hardware.precision = choose_precision(recipe, info);
  const std::string precision(precision_name(hardware.precision));
  if (job.world->any(job.world->broadcast(precision) != precision)) {
    throw BadInput(
        "The ranks' devices differ in their best precision. Set `precision` to one that all have.");
  }
  hardware.platform = platform_of(info, recipe);

  job.log->info("Running on {} in {}: {}, each with {}.", info.model, precision,
                counted(job.world->size(), "rank"), counted(hardware.threads, "thread"));
  if (hardware.lanes.batch() == recipe.integer("batch")) describe(hardware.lanes, *job.log);
  warn_of_binding(job);
  hardware.exact =
      ranks_are_alike(job, hardware.platform, info.backend) && hardware.lanes.ordered();
  if (!gradients_are_exact(recipe, *job.log)) hardware.exact = false;
  return hardware;
}

void require_same_references(const Job& job, const Hardware& hardware) {
  if (!hardware.exact) return;
  std::string own;
  for (const auto& [problem, digest] : hardware.device->references()) {
    own += fmt::format("{}\t{}\n", device::to_string(problem), digest);
  }
  const auto all = job.world->all_gather(own);
  const auto hosts = job.world->all_gather(job.world->host());
  // Ranks with other numbers of lanes need not have had the same problems.
  std::map<std::string, std::pair<std::size_t, std::string>> first_seen;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    std::istringstream lines(all[rank]);
    for (std::string problem, digest;
         std::getline(lines, problem, '\t') && std::getline(lines, digest);) {
      const auto& [other, expected] = first_seen.try_emplace(problem, rank, digest).first->second;
      if (digest == expected) continue;
      throw BadInput(
          "The ranks' libraries round differently in the {}: rank {} on {} has {}, but rank {} on "
          "{} has {}. Give all hosts the same driver, libraries and CUDNN_* and CUBLAS* variables.",
          problem, other, hosts[other], expected, rank, hosts[rank], digest);
    }
  }
}

store::Facts provenance(const Job& job, const Hardware& hardware) {
  const auto all_hosts = job.world->all_gather(job.world->host());
  std::string hosts;
  for (const std::string& host : std::set(all_hosts.begin(), all_hosts.end())) {
    hosts += (hosts.empty() ? "" : " ") + host;
  }
  store::Facts facts = hardware.platform;
  facts.merge(comm::library_versions(hardware.device->info().backend));
  facts.merge(io::library_versions());
  facts["version"] = store::this_build().version;
  facts["commit"] = store::this_build().commit;
  facts["compiler"] = store::this_build().compiler;
  facts["command"] = job.command_line;
  facts["hosts"] = hosts;
  facts["ranks"] = std::to_string(job.world->size());
  facts["lanes"] = std::to_string(hardware.lanes.count());
  facts["threads"] = std::to_string(hardware.threads);
  facts["precision"] = precision_name(hardware.precision);
  return facts;
}

}  // namespace lockstep::run
