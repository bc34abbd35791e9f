#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/comm/transport.hpp"
#include "lockstep/comm/world.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/run/log.hpp"

namespace lockstep::run {

/// One launch of the program, with the options that its commands share.
struct Job {
  comm::World* world = nullptr;
  Log* log = nullptr;
  /// For the provenance.
  std::string command_line;

  /// None to choose one.
  std::optional<device::Backend> backend;
  /// Whether ranks may have different device models, at the cost of exactness.
  bool mixed_devices = false;
  /// Threads for each rank; none for its share of the cores.
  std::optional<int> threads;
  /// The bytes that the model may take on each rank's device; none for what is free.
  std::optional<std::size_t> memory_limit;
  /// The bytes for each host's decoded training images; none for a share of what is free.
  std::optional<std::size_t> image_cache;
  /// `KEY=VALUE`.
  std::vector<std::string> overrides;
  /// Takes the place of MPI or NCCL in training steps, so that compute can be timed alone.
  comm::Transport* stand_in = nullptr;

  /// Shards or a raw dataset.
  std::filesystem::path data;
  std::filesystem::path cache_dir;
  /// Where each host copies the shards before reading them; empty to read them in place.
  std::filesystem::path stage;
  bool skip_bad = false;
};

/// World::on_root, for work without a result.
void do_on_root(comm::World& world, const std::function<void()>& work);

/// Logs what packing skipped and noted in `dataset`, even if an earlier job packed it.
void log_pack_notes(const data::Dataset& dataset, Log& log);

/// Options for packing on rank 0, which report to the job's log.
data::PackOptions pack_options(const Job& job);

}  // namespace lockstep::run
