// Small programs, each with one mistake that the simulator must find: `planted NAME`. With `fixed`
// as a second argument, the mistake is left out. Without arguments, it lists names and messages.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include <cublasLt.h>
#include <nccl.h>

#include "support.cuh"

namespace {

constexpr int kCount = 256;
bool wrong = true;
float *first, *second, *pinned;
cudaStream_t one, two;
cudaEvent_t event;
cudaGraph_t graph;

__global__ void fill(float* values, int count) {
  if (threadIdx.x < count) values[threadIdx.x] = threadIdx.x;
}
__global__ void copy(const float* from, float* to) {
  to[threadIdx.x] = from[threadIdx.x];
}
__global__ void copy_wide(const float* from, float* to) {
  *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
}
__global__ void reverse(float* values, bool barrier) {
  __shared__ float shared[kCount];
  shared[threadIdx.x] = threadIdx.x;
  if (barrier) __syncthreads();
  values[threadIdx.x] = shared[kCount - 1 - threadIdx.x];
}
__global__ void tally(float* total, bool atomic) {
  if (atomic) atomicAdd(total, 1);
  if (!atomic) *total += 1;
}
__global__ void use_shared(float* result, int index) {
  extern __shared__ float dynamic[];
  dynamic[index] = 1;
  __syncthreads();
  *result = dynamic[0];
}
/// The threads from `waiting` on do not wait for the kernel before, nor do blocks from `busy` on.
__global__ void follow(float* values, int waiting, int busy, bool stores) {
  if (blockIdx.x >= busy) return;
  if (threadIdx.x < waiting) asm volatile("griddepcontrol.wait;" ::: "memory");
  if (stores) asm volatile("st.global.b32 [%0], 0;" ::"l"(values + threadIdx.x));
  if (!stores) asm volatile("{ .reg .b32 a; ld.global.b32 a, [%0]; }" ::"l"(values + threadIdx.x));
}
__global__ void follow_cached(const float* from, float* to, bool cached) {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // The sine of a large number has non-coherent loads too, but from a table.
  *to = cached ? __ldg(from) : sinf(1e9F + threadIdx.x);
}
__global__ void stage(const float* from, float* to, bool waits) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(0), "l"(from));
  asm volatile("cp.async.commit_group;");
  asm volatile("cp.async.wait_group 1;");
  if (waits) asm volatile("cp.async.wait_group 0;");
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(*to) : "r"(0));
}

void pass_on(cudaStream_t from, cudaStream_t to) {
  cudaEventRecord(event, from);
  cudaStreamWaitEvent(to, event);
}

void replay() {
  cudaGraphExec_t executable;
  if (cudaStreamEndCapture(one, &graph) != cudaSuccess) return;
  cudaGraphInstantiateWithFlags(&executable, graph);
  cudaGraphLaunch(executable, one);
}

void missing_wait() {
  fill<<<1, kCount, 0, one>>>(first, kCount);
  if (!wrong) pass_on(one, two);
  copy<<<1, kCount, 0, two>>>(first, second);
}

void missing_edge() {
  cudaStreamBeginCapture(one, cudaStreamCaptureModeRelaxed);
  pass_on(one, two);
  missing_wait();
  pass_on(two, one);
  replay();
}

void unjoined() {
  cudaStreamBeginCapture(one, cudaStreamCaptureModeRelaxed);
  pass_on(one, two);
  fill<<<1, kCount, 0, two>>>(first, kCount);
  if (!wrong) pass_on(two, one);
  replay();
}

void query_in_capture() {
  cudaStreamBeginCapture(one, cudaStreamCaptureModeRelaxed);
  cudaStreamQuery(wrong ? one : two);
  replay();
}

void malloc_in_capture() {
  cudaStreamBeginCapture(one, wrong ? cudaStreamCaptureModeGlobal : cudaStreamCaptureModeRelaxed);
  cudaMalloc(&first, 4);
  replay();
}

void outside_event() {
  cudaEventRecord(event, two);
  cudaStreamBeginCapture(one, cudaStreamCaptureModeRelaxed);
  if (wrong) cudaStreamWaitEvent(one, event);
  replay();
}

void reused_staging() {
  cudaMemcpyAsync(first, pinned, 4, cudaMemcpyHostToDevice, one);
  if (!wrong) cudaStreamSynchronize(one);
  *pinned = 1;
}

void early_read() {
  fill<<<1, kCount, 0, one>>>(first, kCount);
  cudaMemcpyAsync(pinned, first, 8, cudaMemcpyDeviceToHost, one);
  if (!wrong) cudaStreamSynchronize(one);
  if (pinned[1] != 1) std::puts("stale");
}

void unwritten() {
  if (!wrong) cudaMemsetAsync(first, 0, 4);
  cudaMemcpy(pinned, first, 4, cudaMemcpyDeviceToHost);
  if (*pinned != *pinned) std::puts("NaN");
}

void copy_in_flight() {
  cudaMemsetAsync(first, 0, 4);
  stage<<<1, 1, 4>>>(first, second, !wrong);
  if (on_host(second, 1)[0] != 0) std::puts("NaN");
}

void early_store_in_graph() {
  cudaStreamBeginCapture(one, cudaStreamCaptureModeRelaxed);
  fill<<<1, kCount, 0, one>>>(first, kCount);
  launch_dependent(follow, 1, 64, one, first, 64 - wrong, 1, true);
  replay();
}

void use_after_free() {
  if (wrong) cudaFree(first);
  fill<<<1, kCount>>>(first, kCount);
}

void short_matrix() {
  cublasLtMatrixLayout_t layout;
  cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 8, 8, wrong ? 4 : 8);
}

ncclComm_t lone_communicator() {
  ncclUniqueId id;
  ncclComm_t communicator;
  ncclGetUniqueId(&id);
  ncclCommInitRankConfig(&communicator, 1, id, 0, nullptr);
  return communicator;
}

void launch_during_replay() {
  setenv("NCCL_GRAPH_MIXING_SUPPORT", "0", 1);
  ncclComm_t communicator = lone_communicator();
  cudaStreamBeginCapture(one, cudaStreamCaptureModeRelaxed);
  ncclAllGather(first, second, 8, ncclUint8, communicator, one);
  replay();
  if (!wrong) cudaStreamSynchronize(one);
  ncclAllGather(first, second, 8, ncclUint8, communicator, one);
}

void unequal_messages() {
  ncclComm_t communicator = lone_communicator();
  ncclGroupStart();
  ncclSend(first, 8, ncclUint8, 0, communicator, one);
  ncclRecv(second, wrong ? 4 : 8, ncclUint8, 0, communicator, one);
  ncclGroupEnd();
}

const struct {
  const char* name;
  const char* message;
  void (*run)();
} kCases[]{
    {"missing-wait", "race between streams", missing_wait},
    {"missing-graph-edge", "race between streams", missing_edge},
    {"missing-barrier", "race between threads", [] { reverse<<<1, kCount>>>(first, !wrong); }},
    {"missing-atomic", "race between threads",
     [] {
       cudaMemsetAsync(first, 0, 4);
       tally<<<2, 1>>>(first, !wrong);
     }},
    {"copy-in-flight", "NaN", copy_in_flight},
    {"early-load", "before its griddepcontrol.wait",
     [] { launch_dependent(follow, 1, 64, one, first, 64 - wrong, 1, false); }},
    {"early-store", "before its griddepcontrol.wait", early_store_in_graph},
    {"non-coherent-load", "non-coherent",
     [] { launch_dependent(follow_cached, 1, 1, one, first, second, wrong); }},
    {"block-without-wait", "ends without a griddepcontrol.wait",
     [] { launch_dependent(follow, 3, 64, one, first, 64, 3 - wrong, false); }},
    {"large-carveout", "a percentage",
     [] {
       cudaFuncSetAttribute(fill, cudaFuncAttributePreferredSharedMemoryCarveout, 100 + wrong);
     }},
    {"store-past-end", "out of bounds", [] { fill<<<1, 2 * kCount>>>(first, kCount + wrong); }},
    {"store-past-shared", "out of bounds", [] { use_shared<<<1, 1, 16>>>(first, 3 + wrong); }},
    {"use-after-free", "freed device memory", use_after_free},
    {"host-pointer", "not device memory", [] { fill<<<1, 1>>>(wrong ? new float : first, 1); }},
    {"misaligned", "misaligned", [] { copy_wide<<<1, 1>>>(first + wrong, second); }},
    {"empty-grid", "a grid of 0", [] { fill<<<!wrong, 1>>>(first, 1); }},
    {"large-block", "1025 threads", [] { fill<<<1, 1024 + wrong>>>(first, 1); }},
    {"large-shared", "too much shared", [] { use_shared<<<1, 1, 49152 + wrong>>>(first, 0); }},
    {"unjoined-capture", "has not joined", unjoined},
    {"query-in-capture", "waits for a captured stream", query_in_capture},
    {"malloc-in-capture", "not allowed in a capture", malloc_in_capture},
    {"outside-event", "outside the capture", outside_event},
    {"reused-staging", "race with the host", reused_staging},
    {"early-read", "stale", early_read},
    {"unwritten", "NaN", unwritten},
    {"host-reads-device", "status 139", [] { *pinned = *(wrong ? first : pinned + 1); }},
    {"short-matrix", "short leading dimension", short_matrix},
    {"launch-during-replay", "without graph mixing", launch_during_replay},
    {"unequal-messages", "do not match", unequal_messages},
};

}  // namespace

int main(int count, char** words) {
  wrong = count < 3;
  cudaMalloc(&first, kCount * sizeof(float));
  cudaMalloc(&second, kCount * sizeof(float));
  cudaMallocHost(&pinned, kCount * sizeof(float));
  cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&two, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  for (const auto& planted : kCases) {
    if (count == 1) std::printf("%s %s\n", planted.name, planted.message);
    if (count > 1 && std::strcmp(words[1], planted.name) == 0) planted.run();
  }
  cudaDeviceSynchronize();
}
