#include "cli/job.hpp"

#include "lockstep/run/job/process.hpp"

#include "cli/cluster.hpp"

namespace lockstep::cli {
namespace {

constexpr Index kMaxThreads = 1024;

std::optional<device::Backend> backend(const std::string& word) {
  if (word.empty() || word == "auto") return std::nullopt;
  if (word == "cpu") return device::Backend::cpu;
  if (word == "cuda") return device::Backend::cuda;
  throw BadInput(
      "--device is '{}', but must be auto, cpu or cuda. Each rank takes a GPU of its own "
      "from those in CUDA_VISIBLE_DEVICES.",
      word);
}

std::optional<std::size_t> image_cache(const Arguments& arguments) {
  if (!arguments.has("image-cache")) return std::nullopt;
  const std::string word = arguments.text("image-cache");
  if (word == "auto") return std::nullopt;
  if (word == "off" || word == "0") return 0;
  if (const auto bytes = parse_size(word)) return bytes;
  throw BadInput(
      "--image-cache is '{}', but must be auto, off or a size with its unit, such as 8GiB.", word);
}

std::optional<std::size_t> memory_limit(const Arguments& arguments) {
  if (!arguments.has("memory-limit")) return std::nullopt;
  const auto bytes = parse_size(arguments.text("memory-limit"));
  if (bytes) return bytes;
  throw BadInput("--memory-limit is '{}', but must be a size with its unit, such as 8GiB or 500MB.",
                 arguments.text("memory-limit"));
}

}  // namespace

Option set_option() {
  return {"set", "KEY=VALUE", "Override a key of the recipe, ours or the peer's. May be repeated.",
          Occurs::repeatedly};
}

Option threads_option() {
  return {"threads", "N", "Threads for each rank. Default: its share of the cores."};
}

Option skip_bad_option() {
  return {"skip-bad", "",
          "When packing, list and skip unreadable images and left-over files instead of refusing "
          "them."};
}

Option image_cache_option() {
  return {"image-cache", "SIZE",
          "Memory for decoded images on each host, such as 8GiB, or off. Default: auto, which is "
          "half of what the job leaves free."};
}

std::vector<Option> with_job_options(std::vector<Option> own, Occurs data) {
  own.insert(own.begin(), {"data", "DIR",
                           "Shards, or a raw dataset, which is packed on first use. A run or a "
                           "peer's config may name it.",
                           data});
  own.insert(
      own.end(),
      {
          set_option(),
          {"device", "auto|cpu|cuda", "Default: auto, which is cuda if every rank has a GPU."},
          {"mixed-devices", "", "Let ranks differ in device or libraries. The run is not exact."},
          threads_option(),
          {"memory-limit", "SIZE",
           "For the model on each rank, such as 8GiB. Default: what is free."},
          {"cache-dir", "DIR",
           "Where raw datasets are packed. Default: ~/.cache/lockstep/datasets."},
          {"stage", "DIR",
           "Copy the shards to this local folder on each host, and read them there."},
          skip_bad_option(),
      });
  return with_cluster_options(std::move(own));
}

CommandJob::CommandJob(comm::World& world, const Arguments& arguments, std::FILE* stream)
    : log_(world.is_root() ? stream : nullptr, world.is_root() ? run::terminal_columns(stream) : 0),
      job_{.world = &world,
           .log = &log_,
           .command_line = arguments.command_line,
           .backend = backend(arguments.text("device")),
           .mixed_devices = arguments.has("mixed-devices"),
           .threads = std::optional<int>(arguments.integer("threads", 1, kMaxThreads)),
           .memory_limit = memory_limit(arguments),
           .image_cache = image_cache(arguments),
           .overrides = arguments.texts("set"),
           .data = arguments.text("data"),
           .cache_dir = arguments.text("cache-dir"),
           .stage = arguments.text("stage"),
           .skip_bad = arguments.has("skip-bad")} {}

}  // namespace lockstep::cli
