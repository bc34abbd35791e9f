#include "lockstep/report/reported_run.hpp"

#include <cmath>

#include "lockstep/base/secrets.hpp"
#include "lockstep/store/status.hpp"

namespace lockstep::report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kVariance = ".running_var";

/// The scale of the batch norm that has this running variance, or empty for any other tensor.
std::string scale_beside(const std::string& name) {
  if (!name.starts_with("model/") || !name.ends_with(kVariance)) return "";
  return name.substr(0, name.size() - kVariance.size()) + ".weight";
}

void append_magnitudes(const Tensor& tensor, std::vector<float>& scales) {
  for (const float scale : tensor.to_floats()) {
    if (std::isfinite(scale)) scales.push_back(std::abs(scale));
  }
}

void read_scales(const io::Hdf5Reader& checkpoint, ReportedRun& subject) {
  for (const std::string& name : checkpoint.datasets()) {
    const std::string scale = scale_beside(name);
    if (scale.empty() || !checkpoint.contains(scale)) continue;
    append_magnitudes(checkpoint.read(scale), subject.scales);
  }
  subject.job.saved_step = checkpoint.attribute<Index>("/", "step");
}

store::Facts read_facts(const io::Hdf5Reader& file, const std::string& group) {
  store::Facts facts;
  if (!file.contains(group)) return facts;
  for (const std::string& name : file.attribute_names(group)) {
    facts[name] = without_secrets(file.attribute<std::string>(group, name));
  }
  return facts;
}

void read_job(const io::Hdf5Reader& results, ReportedRun& subject) {
  const auto text = [&](const char* name) { return results.attribute<std::string>("/", name); };
  if (store::content_of(results) == "training") subject.status = text("status");
  subject.time = results.attribute<double>("/", "heartbeat");
  store::JobRecord& job = subject.job;
  job.failure = without_secrets(text("failure"));
  job.stopped_by = text("stopped_by");
  job.steps = results.attribute<Index>("/", "steps");
  job.provenance = read_facts(results, "provenance");
  for (const std::string& activity : results.datasets("timing")) {
    job.timing[activity] = results.read_array<double>("timing/" + activity);
  }
}

ReportedRun read_file(const fs::path& path) {
  const io::Hdf5Reader file = store::open_run_file(path);
  ReportedRun subject{.status = store::content_of(file), .history = store::History::read(file)};
  if (file.contains("class_names")) subject.job.class_names = file.read_strings("class_names");
  if (store::content_of(file) == "checkpoint") {
    read_scales(file, subject);
    subject.job.provenance = read_facts(file, "platform");
    subject.job.provenance["dataset_hash"] = file.attribute<std::string>("/", "dataset_hash");
  } else {
    read_job(file, subject);
    subject.pictures = {.step = subject.history.step, .worst = read_worst(file)};
  }
  return subject;
}

ReportedRun read_folder(const fs::path& folder) {
  if (!fs::exists(folder / store::kResultsFile) && fs::exists(folder / store::kCheckpointFile)) {
    return read_file(folder / store::kCheckpointFile);
  }
  const std::string status = store::read_status(folder).status;
  if (!fs::exists(folder / store::kResultsFile)) {
    throw BadInput("{} is starting, and has nothing to report yet.", folder.string());
  }
  ReportedRun subject = read_file(folder / store::kResultsFile);
  subject.status = status;
  read_extras(folder, subject);
  return subject;
}

}  // namespace

std::string ReportedRun::fact(const std::string& key) const {
  const auto found = job.provenance.find(key);
  return found == job.provenance.end() ? "" : found->second;
}

std::vector<float> batch_norm_scales(const NamedTensors& state) {
  std::vector<float> scales;
  for (const auto& [name, ignored] : state) {
    const auto scale = state.find(scale_beside(name));
    if (scale != state.end()) append_magnitudes(scale->second, scales);
  }
  return scales;
}

std::string short_name(const fs::path& path) {
  const fs::path whole = fs::absolute(path).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

ReportedRun read_reported_run(const fs::path& path) {
  ReportedRun subject = fs::is_directory(path) ? read_folder(path) : read_file(path);
  subject.name = short_name(path);
  return subject;
}

void read_extras(const fs::path& folder, ReportedRun& subject) {
  const auto attempt = [&](const char* name, const auto& read) {
    try {
      if (fs::exists(folder / name)) read(folder / name);
    } catch (const BadInput& fault) {
      subject.faults.emplace_back(fault.what());
    }
  };
  attempt(store::kCheckpointFile,
          [&](const fs::path& file) { read_scales(store::open_run_file(file), subject); });
  attempt(kPicturesFile, [&](const fs::path& file) { subject.pictures = Pictures::read(file); });
}

}  // namespace lockstep::report
