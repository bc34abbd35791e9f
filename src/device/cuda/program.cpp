#include "device/cuda/program.hpp"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "lockstep/base/error.hpp"

#include "base/trace_range.hpp"
#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {
namespace {

using Graph = std::unique_ptr<CUgraph_st, cudaError_t (*)(cudaGraph_t)>;
using Replay = std::unique_ptr<CUgraphExec_st, cudaError_t (*)(cudaGraphExec_t)>;

bool graphs_wanted() {
  const char* setting = std::getenv("LOCKSTEP_CUDA_GRAPHS");
  return setting == nullptr || std::string_view(setting) != "0";
}

class CudaProgram final : public Program {
 public:
  CudaProgram(std::shared_ptr<Streams> streams, std::vector<Launch> launches)
      : streams_(std::move(streams)),
        launches_(std::move(launches)),
        schedule_(schedule(launches_)) {
    while (events_.size() < schedule_.events) events_.push_back(make_event());
  }

  void run() override {
    if (!warm_ || !graphs_) {
      enqueue();
      warm_ = true;
      return;
    }
    if (!replay_) replay_ = capture();
    check(cudaGraphLaunch(replay_.get(), (*streams_)[Stream::main]), "replaying a graph");
  }

 private:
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
    begin_trace_range(work.name);
    try {
      work.run(streams_->queue(work.stream));
    } catch (const Failure& error) {
      end_trace_range();
      throw Failure("{}: {}", work.name, error.what());
    }
    end_trace_range();
  }

  Replay capture() const {
    cudaStream_t main = (*streams_)[Stream::main];
    // Relaxed, since a library may still allocate, as may NCCL's threads.
    check(cudaStreamBeginCapture(main, cudaStreamCaptureModeRelaxed), "starting a capture");
    cudaGraph_t captured = nullptr;
    std::string problem;
    try {
      enqueue();
    } catch (const std::exception& error) {
      problem = error.what();
    }
    cudaError_t status = cudaStreamEndCapture(main, &captured);
    const Graph graph(captured, cudaGraphDestroy);

    cudaGraphExec_t replay = nullptr;
    if (problem.empty() && status == cudaSuccess) {
      status =
          cudaGraphInstantiateWithFlags(&replay, captured, cudaGraphInstantiateFlagUseNodePriority);
    }
    if (replay != nullptr) return {replay, cudaGraphExecDestroy};
    cudaGetLastError();
    throw Refusal("cannot make a CUDA graph (LOCKSTEP_CUDA_GRAPHS=0 does without): {}",
                  problem.empty() ? cudaGetErrorString(status) : problem);
  }

  std::shared_ptr<Streams> streams_;
  std::vector<Launch> launches_;
  Schedule schedule_;
  std::vector<Event> events_;
  Replay replay_{nullptr, cudaGraphExecDestroy};
  bool graphs_ = graphs_wanted();
  bool warm_ = false;
};

}  // namespace

std::unique_ptr<Program> make_program(std::shared_ptr<Streams> streams,
                                      std::vector<Launch> launches) {
  return std::make_unique<CudaProgram>(std::move(streams), std::move(launches));
}

}  // namespace lockstep::device::cuda
