#include "run/hardware.hpp"

#include <algorithm>
#include <set>

#include "lockstep/base/activity.hpp"
#include "lockstep/comm/versions.hpp"
#include "lockstep/io/versions.hpp"
#include "lockstep/nn/compression.hpp"
#include "lockstep/run/build.hpp"
#include "lockstep/run/launch.hpp"
#include "lockstep/run/process.hpp"

#include "data/versions.hpp"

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
std::string why_no_cuda(comm::World& world) {
  const device::CudaStatus status = device::probe_cuda();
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

Facts platform_of(const device::DeviceInfo& info) {
  Facts facts = info.libraries;
  facts.merge(data::pixel_libraries());
  facts["build"] = this_build().identity;
  facts["device"] = info.model;
  return facts;
}

bool ranks_are_alike(const Job& job, const Facts& platform) {
  std::string own;
  for (const auto& [name, value] : platform) own += fmt::format(" {} {};", name, value);
  const auto all = job.world->all_gather(own);
  const auto odd =
      std::ranges::find_if(all, [&](const auto& other) { return other != all.front(); });
  if (odd == all.end()) return true;
  job.log->warn("The run is not exact: its ranks differ.\n  rank 0:{}\n  rank {}:{}", all.front(),
                odd - all.begin(), *odd);
  return false;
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
  const std::string obstacle = job.backend == Backend::cpu ? "" : why_no_cuda(*job.world);
  if (job.backend == Backend::cuda && !obstacle.empty()) {
    throw BadInput("--device cuda cannot be used: {}", obstacle);
  }
  const bool cuda = job.backend != Backend::cpu && obstacle.empty();
  if (!job.backend && cuda) job.log->info("Chose CUDA: every rank has a GPU.");
  if (!job.backend && !cuda) job.log->info("Chose the CPU: {}", obstacle);
  return cuda ? device::open_cuda(job.world->local_rank()) : device::open_cpu({.threads = threads});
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
  const Phase phase("opening its device");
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
  hardware.platform = platform_of(info);

  job.log->info("Running on {} in {}: {}, each with {}.", info.model, precision,
                counted(job.world->size(), "rank"), counted(hardware.threads, "thread"));
  if (hardware.lanes.batch() == recipe.integer("batch")) describe(hardware.lanes, *job.log);
  warn_of_binding(job);
  hardware.exact = ranks_are_alike(job, hardware.platform) && hardware.lanes.ordered();
  if (!gradients_are_exact(recipe, *job.log)) hardware.exact = false;
  return hardware;
}

Facts provenance(const Job& job, const Hardware& hardware) {
  const auto all_hosts = job.world->all_gather(job.world->host());
  std::string hosts;
  for (const std::string& host : std::set(all_hosts.begin(), all_hosts.end())) {
    hosts += (hosts.empty() ? "" : " ") + host;
  }
  Facts facts = hardware.platform;
  facts.merge(comm::library_versions(hardware.device->info().backend));
  facts.merge(io::library_versions());
  facts["version"] = this_build().version;
  facts["commit"] = this_build().commit;
  facts["compiler"] = this_build().compiler;
  facts["command"] = job.command_line;
  facts["hosts"] = hosts;
  facts["ranks"] = std::to_string(job.world->size());
  facts["lanes"] = std::to_string(hardware.lanes.count());
  facts["threads"] = std::to_string(hardware.threads);
  facts["precision"] = precision_name(hardware.precision);
  return facts;
}

}  // namespace lockstep::run
