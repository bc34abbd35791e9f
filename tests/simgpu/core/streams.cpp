#include "simgpu/core/streams.hpp"

#include <algorithm>
#include <utility>

namespace simgpu {
namespace {

std::set<cudaStream_t>& live_streams() {
  static auto* const streams = new std::set<cudaStream_t>;
  return *streams;
}

CUstream_st& legacy_stream() {
  static auto* const stream = new CUstream_st{make_queue(), true};
  return *stream;
}

[[noreturn]] void spoil(Capture& capture, cudaError_t code, const std::string& message) {
  capture.invalid = true;
  fail(code, message);
}

/// The legacy stream and the blocking streams wait for each other.
std::vector<SharedTask> implicit_waits(const CUstream_st& stream) {
  if (!stream.blocking) return {};
  if (&stream != &legacy_stream()) return {legacy_stream().queue.last};
  std::vector<SharedTask> waits;
  for (const CUstream_st* other : live_streams()) {
    if (!other->blocking) continue;
    if (other->capture) {
      spoil(*other->capture, cudaErrorStreamCaptureImplicit,
            "the legacy stream is used while a blocking stream is captured");
    }
    waits.push_back(other->queue.last);
  }
  return waits;
}

Capture& valid_capture(const CUstream_st& stream) {
  if (stream.capture->invalid)
    fail(cudaErrorStreamCaptureInvalidated, "an earlier call spoiled the capture");
  return *stream.capture;
}

bool all_joined(const CUgraph_st& graph, std::set<std::size_t> reached) {
  for (std::size_t node = graph.nodes.size(); node-- > 0;) {
    if (!reached.contains(node)) return false;
    reached.insert(graph.nodes[node].after.begin(), graph.nodes[node].after.end());
  }
  return true;
}

}  // namespace

cudaStream_t create_stream(bool blocking) {
  return *live_streams().insert(new CUstream_st{make_queue(), blocking}).first;
}

void destroy_stream(cudaStream_t handle) {
  // It is never deleted, so that its address cannot come back as another stream's.
  if (live_streams().erase(handle) == 0) fail(cudaErrorInvalidResourceHandle, "no such stream");
  handle->queue.retired = true;
  for (Queue* branch : handle->branches) branch->retired = true;
}

CUstream_st& stream_of(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return legacy_stream();
  if (handle == cudaStreamPerThread) unsupported("the per-thread default stream");
  if (!live_streams().contains(handle)) fail(cudaErrorInvalidResourceHandle, "no such stream");
  return *handle;
}

void submit(cudaStream_t handle, SharedWork work) {
  CUstream_st& stream = stream_of(handle);
  if (!stream.capture) {
    push(stream.queue, std::move(work), implicit_waits(stream));
    return;
  }
  Capture& capture = valid_capture(stream);
  const std::size_t branch = std::ranges::find(capture.streams, handle) - capture.streams.begin();
  capture.graph.nodes.push_back({std::move(work), stream.frontier, branch});
  stream.frontier = {capture.graph.nodes.size() - 1};
}

void record(CUevent_st& event, cudaStream_t handle) {
  CUstream_st& stream = stream_of(handle);
  if (stream.capture) {
    valid_capture(stream);
    event = {.capture = stream.capture, .frontier = stream.frontier};
  } else {
    event = {.task = push(stream.queue, nullptr, implicit_waits(stream))};
  }
}

void wait_event(cudaStream_t handle, const CUevent_st& event) {
  CUstream_st& stream = stream_of(handle);
  if (!event.capture) {
    if (!event.task) return;
    if (stream.capture) {
      spoil(*stream.capture, cudaErrorStreamCaptureIsolation,
            "a captured stream waits for an event from outside the capture");
    }
    std::vector<SharedTask> waits = implicit_waits(stream);
    waits.push_back(event.task);
    push(stream.queue, nullptr, std::move(waits));
    return;
  }
  if (event.capture->streams.empty()) fail(cudaErrorCapturedEvent, "the event's capture has ended");
  if (&stream == &legacy_stream()) {
    spoil(*event.capture, cudaErrorStreamCaptureImplicit,
          "the legacy stream cannot join a capture");
  }
  if (!stream.capture) {
    stream.capture = event.capture;
    stream.capture->streams.push_back(handle);
  }
  if (stream.capture != event.capture) {
    event.capture->invalid = true;
    spoil(*stream.capture, cudaErrorStreamCaptureMerge, "the event belongs to another capture");
  }
  valid_capture(stream);
  stream.frontier.insert(event.frontier.begin(), event.frontier.end());
}

SharedTask end_of(cudaStream_t handle) {
  CUstream_st& stream = stream_of(handle);
  if (stream.capture) {
    spoil(*stream.capture, cudaErrorStreamCaptureUnsupported,
          "the host waits for a captured stream");
  }
  if (&stream == &legacy_stream()) submit(handle, nullptr);
  return stream.queue.last;
}

SharedTask end_of(const CUevent_st& event) {
  if (event.capture)
    spoil(*event.capture, cudaErrorCapturedEvent, "the host waits for a captured event");
  return event.task;
}

void begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  CUstream_st& stream = stream_of(handle);
  if (&stream == &legacy_stream()) {
    fail(cudaErrorStreamCaptureUnsupported, "the legacy stream cannot be captured");
  }
  if (stream.capture) fail(cudaErrorIllegalState, "the stream is being captured already");
  stream.capture = std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), {handle}});
}

CUgraph_st end_capture(cudaStream_t handle) {
  CUstream_st& origin = stream_of(handle);
  const auto capture = origin.capture;
  if (!capture) fail(cudaErrorIllegalState, "the stream is not being captured");
  if (capture->streams.front() != handle) {
    spoil(*capture, cudaErrorStreamCaptureUnmatched, "the capture began in another stream");
  }
  if (capture->mode != cudaStreamCaptureModeRelaxed &&
      capture->thread != std::this_thread::get_id()) {
    fail(cudaErrorStreamCaptureWrongThread, "the capture began in another thread");
  }
  CUgraph_st graph = std::exchange(capture->graph, {});
  const bool joined = all_joined(graph, origin.frontier);
  for (CUstream_st* stream : std::exchange(capture->streams, {})) {
    stream->capture = nullptr;
    stream->frontier.clear();
  }
  // Whatever spoiled it has been reported.
  if (capture->invalid) fail(cudaErrorStreamCaptureInvalidated, "");
  if (!joined) fail(cudaErrorStreamCaptureUnjoined, "a stream has not joined the capture's origin");
  return graph;
}

void launch_graph(CUgraphExec_st& replay, cudaStream_t handle) {
  CUstream_st& stream = stream_of(handle);
  if (stream.capture) {
    spoil(*stream.capture, cudaErrorStreamCaptureUnsupported, "a graph is launched in a capture");
  }
  std::vector<SharedTask> waits = implicit_waits(stream);
  waits.push_back(replay.last_launch);
  const SharedTask start = push(stream.queue, nullptr, std::move(waits));

  static std::uint64_t replays = 0;
  ++replays;
  std::vector<SharedTask> tasks;
  for (const CUgraph_st::Node& node : replay.graph.nodes) {
    while (stream.branches.size() <= node.branch) stream.branches.push_back(&make_queue());
    std::vector<SharedTask> after{start};
    for (const std::size_t earlier : node.after) after.push_back(tasks[earlier]);
    tasks.push_back(push(*stream.branches[node.branch], node.work, std::move(after)));
    tasks.back()->replay = replays;
  }
  std::vector<SharedTask> ends;
  ends.reserve(stream.branches.size());
  for (const Queue* branch : stream.branches) ends.push_back(branch->last);
  replay.last_launch = push(stream.queue, nullptr, std::move(ends));
  latest_replay() = replay.last_launch;
}

SharedTask& latest_replay() {
  static auto* const task = new SharedTask;
  return *task;
}

void forbid_in_strict_capture(const char* call) {
  for (const CUstream_st* stream : live_streams()) {
    Capture* capture = stream->capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->mode == cudaStreamCaptureModeGlobal ||
        capture->thread == std::this_thread::get_id()) {
      spoil(*capture, cudaErrorStreamCaptureUnsupported,
            text(call, " is not allowed in a capture"));
    }
  }
}

void forbid_in_any_capture(const char* call) {
  for (const CUstream_st* stream : live_streams()) {
    if (stream->capture) {
      spoil(*stream->capture, cudaErrorStreamCaptureUnsupported,
            text(call, " is not allowed in a capture"));
    }
  }
}

}  // namespace simgpu
