#include "lockstep/store/file_kinds.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/io/video.hpp"
#include "lockstep/io/weights.hpp"
#include "lockstep/store/results.hpp"

namespace lockstep::store {
namespace {

namespace fs = std::filesystem;
using enum Wanted;

struct FileKind {
  std::string name;
  /// Where such a file goes. `{0}` is its path.
  std::string remedy;
  /// What it may serve as, so that the reader's own message says more.
  std::vector<Wanted> uses;
};

FileKind kind_of_hdf5(const fs::path& path) {
  std::string content;
  try {
    const io::Hdf5Reader file(path);
    if (file.has_attribute("/", "content")) content = content_of(file);
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // It is damaged, a shard, or another program's.
  }
  if (content == "checkpoint") {
    return {"a checkpoint",
            "To resume, give `train` its run's folder. To start from it, name a recipe and add "
            "--set model.weights={0}.",
            {model, weights, run_file}};
  }
  if (content == "training" || content == "evaluation") {
    return {"a file of results", "Name the run's folder.", {run_file}};
  }
  if (content == "predictions" || content == "pictures") return {"a file of " + content};
  if (path.filename() == "manifest.h5" || path.stem().extension() == ".shard") {
    return {"a part of a packed dataset", "Give its folder to --data."};
  }
  return {"an HDF5 file", "", {model, weights, run_file}};
}

/// A recipe may be JSON or YAML too, so these go by the keys at their start.
std::optional<FileKind> kind_of_document(const fs::path& path, const std::string& ending) {
  constexpr std::uint64_t kHeadBytes = 4096;
  const io::InputFile file(path);
  std::string head(std::min(file.size(), kHeadBytes), ' ');
  file.read(0, std::as_writable_bytes(std::span(head)));
  head.insert(0, "\n");
  const auto holds_any = [&](std::initializer_list<const char*> parts) {
    return std::ranges::any_of(
        parts, [&](const char* part) { return head.find(part) != std::string::npos; });
  };
  const bool has_task = holds_any({"\ntask:", "\"task\""});
  if (!has_task && ending == ".json") {
    if (holds_any({R"("annotations")", R"("categories")", R"("images")", R"("licenses")"})) {
      return FileKind{"a file of annotations", "Give it to --data.", {dataset}};
    }
    if (!holds_any({R"("architecture")", R"("model_type")"})) return std::nullopt;
    return FileKind{"a published model's config", "Name its folder in model.weights."};
  }
  if (!has_task && (ending == ".data" || (holds_any({"\nnames:"}) && holds_any({"\ntrain:"})))) {
    return FileKind{"a YOLO dataset's description", "Give it to --data.", {dataset}};
  }
  if (has_task) return FileKind{"a recipe", "", {recipe, model}};
  // The keys of a dataset's description may come later, or be spelled otherwise.
  return FileKind{"a config", "", {recipe, model, dataset}};
}

std::optional<FileKind> kind_of_file(const fs::path& path) {
  if (holds_run(path)) return FileKind{"a run", "", {recipe, model, weights, run_file}};
  std::error_code absent;
  if (fs::is_directory(path, absent)) {
    return FileKind{
        "a folder without a run", "If it is a dataset, give it to --data.", {weights, dataset}};
  }
  if (!fs::is_regular_file(path, absent)) return std::nullopt;
  const std::string ending = lower_case(path.extension());
  const auto ends = [&](std::initializer_list<const char*> endings) {
    return std::ranges::count(endings, ending) > 0;
  };
  if (ends({".h5", ".hdf5"}) || io::has_checksum_header(path)) return kind_of_hdf5(path);
  if (ends({".onnx"})) {
    return FileKind{"an ONNX model",
                    "Lockstep writes ONNX but does not read it, so name the run or the checkpoint "
                    "that it was exported from."};
  }
  if (io::names_weights(path.string())) {
    return FileKind{
        "a file of weights", "Name a recipe, and add --set model.weights={0}.", {weights}};
  }
  if (io::has_image_extension(path.string())) return FileKind{"an image"};
  if (io::is_video_file(path)) return FileKind{"a video", "Only `predict` reads videos."};
  if (ends({".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"})) {
    return FileKind{"an archive", "Unpack it first.", {weights, dataset}};
  }
  if (ends({".csv", ".tsv", ".xml"})) {
    return FileKind{ending == ".xml" ? "an XML file" : "a table",
                    "If it labels images, give it to --data.",
                    {dataset}};
  }
  if (ends({".html"})) return FileKind{"a web page"};
  if (ends({".yaml", ".yml", ".json", ".cfg", ".data"})) return kind_of_document(path, ending);
  return std::nullopt;
}

}  // namespace

bool holds_run(const fs::path& folder) {
  std::error_code absent;
  return !folder.empty() && (fs::exists(folder / kCheckpointFile, absent) ||
                             fs::exists(folder / kResultsFile, absent));
}

void refuse_other_kind(const fs::path& path, Wanted wanted) {
  constexpr std::array kWanted{"a recipe or a run", "a run, a checkpoint or a recipe",
                               "a file of weights, a checkpoint or a run", "a dataset",
                               "a run, a checkpoint or a results file"};
  const std::optional<FileKind> kind = kind_of_file(path);
  if (!kind || std::ranges::count(kind->uses, wanted) > 0) return;
  throw BadInput("{} is {}, where {} is needed.{}{}", path.string(), kind->name,
                 kWanted.at(static_cast<std::size_t>(wanted)), kind->remedy.empty() ? "" : " ",
                 fmt::format(fmt::runtime(kind->remedy), path.string()));
}

}  // namespace lockstep::store
