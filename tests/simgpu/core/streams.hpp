#pragma once

#include <set>
#include <thread>

#include "simgpu/core/scheduler.hpp"

/// Streams, events, capture and graphs, by the rules of the CUDA programming guide.
struct CUgraph_st {
  struct Node {
    simgpu::SharedWork work;
    std::set<std::size_t> after;
    std::size_t branch;  ///< The stream that it was captured from.
  };
  std::vector<Node> nodes;
};

struct CUgraphExec_st {
  CUgraph_st graph;
  simgpu::SharedTask last_launch;
};

namespace simgpu {

struct Capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  std::vector<cudaStream_t> streams;  ///< The origin first. Empty once the capture has ended.
  CUgraph_st graph;
  bool invalid = false;
};

}  // namespace simgpu

struct CUstream_st {
  simgpu::Queue& queue;
  bool blocking;
  std::vector<simgpu::Queue*> branches;
  std::shared_ptr<simgpu::Capture> capture;
  std::set<std::size_t> frontier;  ///< The nodes that the next captured one comes after.
};

struct CUevent_st {
  simgpu::SharedTask task;
  std::shared_ptr<simgpu::Capture> capture;
  std::set<std::size_t> frontier;
};

namespace simgpu {

cudaStream_t create_stream(bool blocking);
void destroy_stream(cudaStream_t handle);
/// Fails for a handle that is not alive. Null is the legacy stream.
CUstream_st& stream_of(cudaStream_t handle);

/// Queues the work, or adds it to the stream's capture.
void submit(cudaStream_t handle, SharedWork work);
void record(CUevent_st& event, cudaStream_t handle);
void wait_event(cudaStream_t handle, const CUevent_st& event);

/// What the host has to wait for. Both fail, and spoil the capture, if that is being captured.
SharedTask end_of(cudaStream_t handle);
SharedTask end_of(const CUevent_st& event);

void begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode);
CUgraph_st end_capture(cudaStream_t handle);
void launch_graph(CUgraphExec_st& replay, cudaStream_t handle);
/// The end of the graph that was launched last.
SharedTask& latest_replay();

/// For calls that only relaxed captures tolerate, and for those that none does.
void forbid_in_strict_capture(const char* call);
void forbid_in_any_capture(const char* call);

}  // namespace simgpu
