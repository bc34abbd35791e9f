#include "lockstep/tools/inspect.hpp"

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/own_files.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/report/dataset_page.hpp"

namespace lockstep::tools {
namespace {

/// First as `train` would pack it, so that the two share an entry of the cache.
std::filesystem::path pack_for_inspection(const run::Job& job, const std::filesystem::path& data,
                                          const std::string& format, bool multi_label) {
  data::PackOptions options = run::pack_options(job);
  options.format = format;
  options.multi_label = multi_label;
  try {
    return data::find_or_pack(data, job.cache_dir, options);
  } catch (const BadInput&) {
    options.skip_bad = true;
    return data::find_or_pack(data, job.cache_dir, options);
  }
}

}  // namespace

void inspect_dataset(const run::Job& job, const std::filesystem::path& data,
                     const std::string& format, bool multi_label,
                     const std::filesystem::path& out) {
  io::Outputs files(out.parent_path(), "is not a page of `inspect`. Name another file with --out.");
  files.expect({out.filename()}, [](const std::filesystem::path& file) {
    return io::same_job_if(io::has_text(file, data::kDatasetPageMark));
  });
  const data::Dataset dataset(pack_for_inspection(job, data, format, multi_label));
  for (const std::string& line : dataset.account()) job.log->info("{}", line);
  run::log_pack_notes(dataset, *job.log);
  const std::string name = std::filesystem::weakly_canonical(data).filename();
  io::write_file(files.drafts() / out.filename(), report::dataset_page(dataset, name));
  files.commit();
  job.log->info("Wrote {}.", out.string());
}

}  // namespace lockstep::tools
