// The runtime's streams, events and graphs.

#include "simgpu/api/runtime_call.hpp"
#include "simgpu/core/streams.hpp"

using namespace simgpu;

namespace {

std::set<const void*>& live_handles() {
  static auto* const handles = new std::set<const void*>;
  return *handles;
}

template <class T>
T* create(T value) {
  T* handle = new T(std::move(value));
  live_handles().insert(handle);
  return handle;
}

template <class T>
T& live(T* handle) {
  if (!live_handles().contains(handle))
    fail(cudaErrorInvalidResourceHandle, "the handle is not alive");
  return *handle;
}

/// The empty shell stays, so that its address cannot come back as another handle.
template <class T>
void destroy(T* handle) {
  live(handle) = {};
  live_handles().erase(handle);
}

/// Now and then it says no without looking, as a GPU that has only just begun would.
void query(const SharedTask& task) {
  if ((task && !task->done && dice()() % 4 == 0) || !poll(task)) fail(cudaErrorNotReady, "");
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return runtime_call(__func__, [&] {
    require_argument(flags <= cudaStreamNonBlocking, "unknown flags");
    *stream = create_stream(flags == cudaStreamDefault);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&] { destroy_stream(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const SharedTask end = end_of(stream);
    forbid_in_strict_capture("asking about a stream");
    query(end);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const SharedTask end = end_of(stream);
    forbid_in_strict_capture("waiting for a stream");
    wait_for(end);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  if (flags != 0) unsupported("external events");
  return runtime_call(__func__, [&] { wait_event(stream, live(event)); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  if ((flags & cudaEventInterprocess) != 0) unsupported("events shared between processes");
  return runtime_call(__func__, [&] {
    require_argument(flags <= (cudaEventBlockingSync | cudaEventDisableTiming), "unknown flags");
    *event = create(CUevent_st{});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&] { destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&] { record(live(event), stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(__func__, [&] { query(end_of(live(event))); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&] { wait_for(end_of(live(event))); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] { begin_capture(stream, mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return runtime_call(__func__, [&] { *graph = create(end_capture(stream)); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(__func__, [&] { destroy(graph); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* replay, cudaGraph_t graph,
                                          unsigned long long flags) {
  if ((flags & ~cudaGraphInstantiateFlagUseNodePriority) != 0)
    unsupported("these flags of a graph");
  return runtime_call(__func__, [&] {
    if (planted("instantiation")) fail(cudaErrorNotSupported, "");
    *replay = create(CUgraphExec_st{live(graph)});
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t replay) {
  return runtime_call(__func__, [&] { destroy(replay); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream) {
  count("graph launches");
  return runtime_call(__func__, [&] { launch_graph(live(replay), stream); });
}
