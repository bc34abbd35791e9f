#include "run/data/host_data.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/run/job/launch.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

bool holds(const fs::path& folder, const std::string& hash) {
  try {
    return data::Dataset(folder).hash() == hash;
  } catch (const BadInput&) {
    return false;
  }
}

}  // namespace

std::string from_first_of_host(comm::World& world, const std::string& own) {
  const auto hosts = world.all_gather(world.host());
  const auto firsts = world.all_gather(world.local_rank() == 0 ? own : "");
  // Containers may share a name, so the nearest earlier rank is the likeliest neighbour.
  for (int rank = world.rank(); rank >= 0; --rank) {
    if (hosts[rank] == world.host() && !firsts[rank].empty()) return firsts[rank];
  }
  return own;
}

data::Dataset open_on_each_host(const Job& job, const data::PackOptions& options,
                                const fs::path& root_folder) {
  comm::World& world = *job.world;
  const std::string hash = world.on_root([&] { return data::Dataset(root_folder).hash(); });
  const bool lacks = world.local_rank() == 0 && !world.is_root() && !holds(root_folder, hash);
  if (!world.any(lacks)) return data::Dataset(root_folder);

  job.log->info("Not all hosts see {}; each of those takes {} from its own disk.",
                root_folder.string(), job.data.string());
  fs::path folder = root_folder;
  if (lacks) {
    const ActivityScope activity("finding or packing its own copy of the dataset");
    folder = fs::absolute(data::find_or_pack(job.data, job.cache_dir, options));
  }
  data::Dataset dataset(from_first_of_host(world, folder));
  require_agreement(world, "dataset", "hash " + dataset.hash(),
                    fmt::format("Copy {} to that host again.", job.data.string()));
  return dataset;
}

}  // namespace lockstep::run
