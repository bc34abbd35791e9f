// Checks a kernel's attributes, and programmatic dependent launch, on the GPU that SIMGPU_MODEL
// names. It is built as PTX for sm_75 and sm_90.

#include "support.cuh"

namespace {

int faults = 0;
#define CHECK(condition) (condition) ? 0 : (++faults, std::printf("Not so: %s\n", #condition))

__global__ void __launch_bounds__(128) increment(int* values) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  ++values[blockIdx.x * blockDim.x + threadIdx.x];
}

__global__ void use_last(int* result, int words) {
  __shared__ int first;
  extern __shared__ __align__(128) int dynamic[];
  first = dynamic[words - 1] = __cvta_generic_to_shared(dynamic) % 128 + words;
  __syncthreads();
  *result = first + dynamic[words - 1];
}

void check_dependent_launches() {
  int* values = on_device(std::vector<int>(80));
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamCreateWithFlags(&stream, cudaStreamDefault);
  CHECK(launch_dependent(increment, 2, 40, stream, values) == cudaSuccess);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int i = 0; i < 2; ++i)
    CHECK(launch_dependent(increment, 2, 40, stream, values) == cudaSuccess);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiateWithFlags(&replay, graph);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(replay, stream);
  CHECK(on_host(values, 80) == std::vector<int>(80, 7));
}

void check_attributes() {
  cudaFuncAttributes found;
  CHECK(cudaFuncGetAttributes(&found, increment) == cudaSuccess);
  CHECK(found.ptxVersion == (capability() == 90 ? 90 : 75));
  CHECK(found.binaryVersion == capability());
  CHECK(found.maxThreadsPerBlock == 128);
  CHECK(found.maxDynamicSharedSizeBytes == 49152 && found.preferredShmemCarveout == -1);

  cudaFuncSetAttribute(use_last, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
  cudaFuncSetAttribute(use_last, cudaFuncAttributePreferredSharedMemoryCarveout, 100);
  cudaFuncGetAttributes(&found, use_last);
  CHECK(found.maxDynamicSharedSizeBytes == 60000 && found.preferredShmemCarveout == 100);
  int* result = on_device(std::vector<int>(1));
  use_last<<<1, 1, 60000>>>(result, 15000);
  CHECK(on_host(result, 1)[0] == 30000);
}

}  // namespace

int main() {
  check_dependent_launches();
  check_attributes();
  return faults != 0;
}
