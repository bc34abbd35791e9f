#include "run/evaluate/evaluation_files.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/io/outputs.hpp"

#include "run/train/run_files.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using io::Origin;

constexpr const char* kNoEvaluation = "is not the file of an earlier `eval`. Choose another --out.";

/// The attributes that tell one evaluation from another.
struct Evaluated {
  std::string fingerprint;
  std::string recipe;
  std::string dataset_hash;

  bool operator==(const Evaluated&) const = default;
};

Origin origin_of_results(const fs::path& path, const Evaluated& now) {
  try {
    const io::Hdf5Reader file = store::open_run_file(path);
    if (store::content_of(file) != "evaluation") return Origin::unknown;
    const Evaluated before{file.attribute<std::string>("/", "fingerprint"),
                           file.attribute<std::string>("/", "recipe"),
                           file.attribute<std::string>("provenance", "dataset_hash")};
    return before == now ? Origin::same_job : Origin::other_job;
  } catch (const BadInput&) {
    return Origin::unknown;
  }
}

fs::path file_beside(fs::path results, const std::string& name) {
  return results.replace_extension(name);
}

void expect_evaluation(io::Outputs& files, const fs::path& results, const Evaluated& now,
                       const tasks::Details& details) {
  std::set<std::string> names{kDetectionsFile};
  for (const auto& [name, text] : details.files) names.insert(name);
  // Such a file bears no mark, and is known only by the results beside it.
  for (const std::string& name : names) {
    files.expect({file_beside(results, name).filename()}, [&, name](const fs::path& file) {
      const Origin origin = origin_of_results(results, now);
      const auto text = details.files.find(name);
      const bool same = text != details.files.end() && io::holds_exactly(file, text->second);
      return origin == Origin::same_job && !same ? Origin::other_job : origin;
    });
  }
  files.expect({results.filename()},
               [&](const fs::path& file) { return origin_of_results(file, now); });
}

}  // namespace

void check_evaluation_files(const fs::path& results) {
  if (results.empty()) return;
  io::Outputs files(results.parent_path(), kNoEvaluation);
  expect_evaluation(files, results, {}, {});
}

void write_evaluation_files(const fs::path& results, const store::History& history,
                            const store::JobRecord& job, const tasks::Details& details,
                            const std::vector<report::Picture>& worst, Log& log) {
  const Evaluated now{history.fingerprint, history.recipe, job.provenance.at("dataset_hash")};
  io::Outputs files(results.parent_path(), kNoEvaluation);
  expect_evaluation(files, results, now, details);
  const fs::path draft = files.drafts() / results.filename();
  for (const auto& [name, text] : details.files) io::write_file(file_beside(draft, name), text);
  io::Hdf5Writer file = store::encode_results("evaluation", history, job);
  report::write_worst(file, worst);
  file.save(draft);
  if (const std::string moved = files.commit(); !moved.empty()) log.info("{}", moved);
  log.info("Wrote {}.", results.string());
  for (const auto& [name, text] : details.files) {
    log.info("Wrote {}.", file_beside(results, name).string());
  }
}

}  // namespace lockstep::run
