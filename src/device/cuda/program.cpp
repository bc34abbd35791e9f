#include "device/cuda/program.hpp"

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/trace_range.hpp"
#include "lockstep/device/cuda/simulator.hpp"

#include "device/cuda/switches.hpp"

namespace lockstep::device::cuda {
namespace {

using Graph = std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)>;
using Replay = std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)>;

class CudaProgram final : public Program {
 public:
  CudaProgram(std::shared_ptr<Streams> streams, std::shared_ptr<ReplayHooks> hooks,
              std::vector<Launch> launches)
      : streams_(std::move(streams)),
        hooks_(std::move(hooks)),
        launches_(std::move(launches)),
        schedule_(schedule(launches_)) {
    while (events_.size() < schedule_.events) events_.push_back(make_event());
  }

  void run() override {
    if (++runs_ == 2) prepare_replay();
    if (replay_) return streams_->replay(replay_.get());
    enqueue();
  }

 private:
  /// NCCL needs a collective to be replayed from the same capture on all ranks, or on none.
  std::string first_of_ranks(const std::string& own) const {
    const bool shared = hooks_->first && std::ranges::any_of(launches_, &Launch::collective);
    return shared ? hooks_->first(own) : own;
  }

  void prepare_replay() {
    if (!first_of_ranks(turned_off("LOCKSTEP_CUDA_GRAPHS") ? "turned off" : "").empty()) return;
    const std::string fault = first_of_ranks(capture());
    if (fault.empty()) return;
    replay_.reset();
    if (const auto tell = std::exchange(hooks_->tell, nullptr)) tell(fault);
  }

  void enqueue() const {
    for (const Command& command : schedule_.commands) {
      cudaStream_t stream = (*streams_)[command.stream];
      if (command.kind == Command::Kind::launch) {
        launch(launches_[command.index]);
      } else if (command.kind == Command::Kind::record) {
        check(cudaEventRecord(events_[command.index].get(), stream), "recording an event");
      } else {
        check(cudaStreamWaitEvent(stream, events_[command.index].get(), 0), "ordering streams");
      }
    }
  }

  void launch(const Launch& work) const {
    cudaStream_t stream = (*streams_)[work.stream];
    const auto end = [&] {
      if (simulated()) simgpu_confine(stream, "", nullptr, 0);
      end_trace_range();
    };
    begin_trace_range(work.name);
    if (simulated())
      simgpu_confine(stream, work.name.c_str(), work.regions.data(), work.regions.size());
    try {
      work.run(streams_->queue(work.stream));
    } catch (const Failure& error) {
      end();
      throw Failure("{}: {}", work.name, error.what());
    }
    end();
  }

  /// Sets `replay_`, or says why it cannot. A fault that is not the capture's own comes up again
  /// when the launches are made from the host.
  std::string capture() {
    cudaStream_t main = (*streams_)[Stream::main];
    // The host cannot wait for a stream once that is being captured.
    streams_->finish_replays();
    // Relaxed, since a library may still allocate, as may NCCL's threads.
    cudaError_t status = cudaStreamBeginCapture(main, cudaStreamCaptureModeRelaxed);
    cudaGraph_t captured = nullptr;
    std::string fault;
    if (status == cudaSuccess) {
      try {
        enqueue();
      } catch (const Failure& error) {
        fault = error.what();
      }
      status = cudaStreamEndCapture(main, &captured);
    }
    const Graph graph(captured, cudaGraphDestroy);

    cudaGraphExec_t replay = nullptr;
    if (fault.empty() && status == cudaSuccess) {
      status =
          cudaGraphInstantiateWithFlags(&replay, captured, cudaGraphInstantiateFlagUseNodePriority);
      if (status == cudaSuccess) replay_.reset(replay);
    }
    cudaGetLastError();
    return fault.empty() && status != cudaSuccess ? cudaGetErrorString(status) : fault;
  }

  std::shared_ptr<Streams> streams_;
  std::shared_ptr<ReplayHooks> hooks_;
  std::vector<Launch> launches_;
  Schedule schedule_;
  std::vector<Event> events_;
  Replay replay_{nullptr, cudaGraphExecDestroy};
  Index runs_ = 0;
};

}  // namespace

std::unique_ptr<Program> make_program(std::shared_ptr<Streams> streams,
                                      std::shared_ptr<ReplayHooks> hooks,
                                      std::vector<Launch> launches) {
  return std::make_unique<CudaProgram>(std::move(streams), std::move(hooks), std::move(launches));
}

}  // namespace lockstep::device::cuda
