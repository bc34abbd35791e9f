#include "run/data/run_data.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/store/results.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

store::Facts provenance_of_run(const fs::path& run) {
  try {
    return store::read_facts(store::open_run_file(run / store::kResultsFile), "provenance");
  } catch (const BadInput&) {
    throw BadInput("--data DIR is missing, and {} has no sound {} that would name it.",
                   run.string(), store::kResultsFile);
  }
}

fs::path find_data_of_run(const fs::path& run, store::Facts& facts) {
  const fs::path given = facts["data"];
  fs::path moved;
  // Earlier releases recorded only the shards.
  if (!given.empty()) {
    moved =
        (fs::canonical(run) / given.lexically_relative(facts[kRunFolderFact])).lexically_normal();
  }
  const fs::path shards = facts["dataset"];
  for (const fs::path& place : {given, moved, shards}) {
    if (std::error_code absent; fs::exists(place, absent)) return place;
  }
  throw BadInput("--data DIR is missing, and the run's {} no longer exists.",
                 (given.empty() ? shards : given).string());
}

}  // namespace

store::Facts data_facts(const Job& job) {
  // Links in the last part stay, since a dataset's name may be that of its link.
  const auto whole = [](const fs::path& path) {
    const fs::path absolute = fs::absolute(path);
    const fs::path named = absolute.has_filename() ? absolute : absolute.parent_path();
    return (fs::weakly_canonical(named.parent_path()) / named.filename())
        .lexically_normal()
        .string();
  };
  store::Facts facts;
  if (!job.data.empty()) facts["data"] = whole(job.data);
  if (!job.cache_dir.empty()) facts["cache_dir"] = whole(job.cache_dir);
  if (job.skip_bad) facts["skip_bad"] = "true";
  return facts;
}

Job with_data_of_run(const Job& job, const fs::path& run) {
  comm::World& world = *job.world;
  if (world.any(!job.data.empty())) return job;
  Job completed = job;
  store::Facts facts;
  completed.data = world.on_root([&] {
    facts = provenance_of_run(run);
    return find_data_of_run(run, facts).string();
  });
  // On another machine, the run's cache is none to create.
  std::error_code absent;
  const fs::path cache =
      world.broadcast(fs::is_directory(facts["cache_dir"], absent) ? facts["cache_dir"] : "");
  if (job.cache_dir.empty()) completed.cache_dir = cache;
  completed.skip_bad = world.any(facts.contains("skip_bad")) || job.skip_bad;
  job.log->info("The data is the run's: {}", completed.data.string());
  return completed;
}

}  // namespace lockstep::run
