#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/run/job.hpp"
#include "lockstep/run/perf/bench.hpp"
#include "lockstep/run/perf/step_split.hpp"
#include "lockstep/tools/doctor/hosts.hpp"
#include "lockstep/tools/doctor/links.hpp"

namespace lockstep::tools {

/// One rank's part in one collective, in bytes.
struct Collective {
  comm::Channel channel = comm::Channel::statistics;
  double sent = 0;
  /// Bytes to or from the other ranks of this rank's host, whichever is more.
  double within_host = 0;
  /// Bytes to or from other hosts, whichever is more, for all ranks of the host together.
  double between_hosts = 0;
};

/// Takes the place of MPI or NCCL. It notes what would move, and delivers zeros from other ranks.
class Recorder final : public comm::Transport {
 public:
  /// With `nccl`, channels overlap and all-gathers go round a ring. `hosts` must outlive this.
  Recorder(const Hosts& hosts, int rank, bool nccl);

  void all_gather(const device::Queue& queue, comm::Channel channel, const void* send,
                  void* receive, std::size_t bytes) override;
  void exchange(const device::Queue& queue, comm::Channel channel,
                std::span<const comm::Send> sends,
                std::span<const comm::Receive> receives) override;
  void all_reduce(const device::Queue& queue, comm::Channel channel, void* data, Index count,
                  DType dtype) override;
  bool asynchronous() const override { return nccl_; }
  std::string describe() const override { return "no exchange"; }

  /// The collectives recorded since the last call.
  std::vector<Collective> take();

 private:
  void record_ring(comm::Channel channel, std::size_t bytes);

  const Host* host_;
  int rank_;
  int ranks_ = 0;
  bool nccl_;
  std::vector<Collective> collectives_;
};

/// A rank's step over `links`. `alone` is its step without any exchange. With `overlaps`, backward
/// hides what it can of the gradient exchange.
run::StepSplit with_exchange(run::StepSplit alone, const std::vector<Collective>& collectives,
                             const Links& links, bool overlaps);

/// run::bench for a job of one rank, with a Recorder for the others of `options.ranks`.
run::BenchReport bench_share(run::Job job, const run::BenchOptions& options);

struct Prediction {
  /// Each rank's step, without the time that it waits for slower ones.
  std::vector<run::RankSplit> ranks;
  /// The job's step, in which each part is as long as on the rank where it is longest.
  run::StepSplit step;
  Index lanes = 1;
  std::string compression;
};

/// Collective. Times a few steps of each rank's share of the batch, all ranks at once.
Prediction predict(const run::Job& job, const std::filesystem::path& recipe, const Hosts& hosts,
                   const Links& links);

}  // namespace lockstep::tools
