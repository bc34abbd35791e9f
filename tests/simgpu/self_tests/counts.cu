// Checks the lines of SIMGPU_COUNTS for small kernels, whose counts are worked out below.
// `counts sums` checks the sums that such a run has left.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include <cublasLt.h>

#include "support.cuh"

extern "C" void simgpu_confine(cudaStream_t stream, const char* launch, const void* regions,
                               std::size_t count);

using u32 = std::uint32_t;

// The kernels' names are plain, and their accesses are written out, so that nvcc changes neither.
extern "C" {

/// Lane i reads the word at first + i * stride.
__global__ void gather(const u32* from, int first, int stride, u32* to) {
  to[blockIdx.x * blockDim.x + threadIdx.x] = from[first + threadIdx.x * stride];
}

__global__ void tally(u32* total) {
  atomicAdd(total, 1);
}

/// Lane i reads `bytes` at (i % period) * stride.
__global__ void read_shared(int bytes, int stride, int period) {
  const u32 at = threadIdx.x % period * stride;
  if (bytes == 2) asm volatile("{ .reg .b16 a; ld.shared.b16 a, [%0]; }" ::"r"(at));
  if (bytes == 4) asm volatile("{ .reg .b32 a; ld.shared.b32 a, [%0]; }" ::"r"(at));
  if (bytes == 8) asm volatile("{ .reg .b64 a; ld.shared.b64 a, [%0]; }" ::"r"(at));
  if (bytes == 16)
    asm volatile("{ .reg .b32 a<4>; ld.shared.v4.b32 {a0, a1, a2, a3}, [%0]; }" ::"r"(at));
}

__global__ void write_generic(int stride) {
  const void* at = __cvta_shared_to_generic(threadIdx.x * stride);
  asm volatile("st.b32 [%0], 0;" ::"l"(at));
}

/// The lanes from `reading` on fill their 16 bytes with zeros.
__global__ void stage(const char* from, int from_stride, int to_stride, int reading) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(threadIdx.x * to_stride),
               "l"(from + threadIdx.x * from_stride), "r"(threadIdx.x < reading ? 16 : 0));
  asm volatile("cp.async.wait_all;");
}

/// Two matrices with rows `stride` apart are loaded in a loop with an mma, and in one without.
__global__ void two_loops(int stride, int turns) {
  const auto load = [&](u32& a, u32& b) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(a), "=r"(b)
                 : "r"(threadIdx.x * stride));
  };
  u32 a, b;
  float d[4]{};
#pragma unroll 1
  for (int i = 0; i < turns; ++i) {
    load(a, b);
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%4}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a), "r"(b));
  }
#pragma unroll 1
  for (int i = 0; i < 2 * turns; ++i) load(a, b);
}

}  // extern "C"

namespace {

constexpr int kShared = 8192;
int faults = 0;
std::size_t lines_seen = 1;

std::string with_spaces(std::string line) {
  std::ranges::replace(line, '\t', ' ');
  return line;
}

/// The one line that is new. `counts` are the bytes read and written, the global accesses, the
/// uncoalesced ones, the shared accesses, and the conflicts in all and in main loops.
void expect(const std::string& work, const std::string& counts) {
  faults += cudaDeviceSynchronize() != cudaSuccess;
  const std::vector<std::string> lines = lines_of_counts();
  const std::string wanted = work + " " + (std::getenv("SIMGPU_DRY") ? "0 0 0 0 0 0 0" : counts);
  const std::string found =
      lines.size() == ++lines_seen ? with_spaces(lines.back()) : "no one line";
  if (found == wanted) return;
  ++faults;
  std::printf("line %zu: %s, not %s\n", lines_seen, found.c_str(), wanted.c_str());
}

void check_global(u32* from, u32* to) {
  simgpu_confine(nullptr, "global", nullptr, 0);
  gather<<<1, 32>>>(from, 0, 1, to);
  expect("0 global gather", "128 128 2 0 0 0 0");
  gather<<<3, 64>>>(from, 0, 1, to);  // All blocks read the same.
  expect("0 global gather", "256 768 12 0 0 0 0");
  gather<<<1, 32>>>(from, 1, 1, to);  // Five sectors for four.
  expect("0 global gather", "128 128 2 1 0 0 0");
  gather<<<1, 32>>>(from, 0, 2, to);
  expect("0 global gather", "128 128 2 1 0 0 0");
  gather<<<1, 32>>>(from, 5, 0, to);
  expect("0 global gather", "4 128 2 0 0 0 0");
  tally<<<2, 32>>>(to);
  expect("0 global tally", "4 4 2 0 0 0 0");
}

void check_shared(const char* from) {
  simgpu_confine(nullptr, "shared", nullptr, 0);
  const struct {
    int bytes, stride, period, conflicts;
  } reads[]{
      {4, 4, 32, 0},    {4, 8, 32, 1},   {4, 128, 32, 31}, {4, 132, 32, 0},   {4, 128, 3, 2},
      {4, 0, 32, 0},    {2, 2, 32, 0},   {2, 64, 32, 15},  {8, 8, 32, 0},     {8, 16, 32, 2},
      {8, 128, 32, 30}, {16, 16, 32, 0}, {16, 32, 32, 4},  {16, 128, 32, 28}, {16, 144, 32, 0},
  };
  for (const auto& read : reads) {
    read_shared<<<1, 32, kShared>>>(read.bytes, read.stride, read.period);
    expect("0 shared read_shared", "0 0 0 0 1 " + std::to_string(read.conflicts) + " 0");
  }
  write_generic<<<1, 32, kShared>>>(16);
  expect("0 shared write_generic", "0 0 0 0 1 3 0");

  stage<<<1, 32, kShared>>>(from, 16, 16, 32);
  expect("0 shared stage", "512 0 1 0 1 0 0");
  stage<<<1, 32, kShared>>>(from, 32, 64, 4);  // Four half sectors, and four lanes to a bank.
  expect("0 shared stage", "64 0 1 1 1 12 0");
  stage<<<1, 32, kShared>>>(nullptr, 16, 16, 0);
  expect("0 shared stage", "0 0 0 0 1 0 0");

  two_loops<<<1, 32, kShared>>>(16, 3);
  expect("0 shared two_loops", "0 0 0 0 9 0 0");
  two_loops<<<1, 32, kShared>>>(128, 3);  // Each load has 2 x 7 conflicts.
  expect("0 shared two_loops", "0 0 0 0 9 126 42");
}

/// Of 8 x 8 floats. The workspace is not counted.
void check_library(u32* from, u32* to) {
  simgpu_confine(nullptr, "product", nullptr, 0);
  cublasLtHandle_t handle;
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t square;
  cublasLtMatmulPreference_t preference;
  cublasLtMatmulHeuristicResult_t best;
  int found = 0;
  const float one = 1, zero = 0;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 8, 8, 8);
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulAlgoGetHeuristic(handle, product, square, square, square, square, preference, 1,
                                 &best, &found);
  cublasLtMatmul(handle, product, &one, from, square, from + 64, square, &zero, to, square, to,
                 square, &best.algo, to + 256, 1024, nullptr);
  expect("0 product cublasLtMatmul", "512 256 0 0 0 0 0");
  cudaMemsetAsync(to, 0, 100);
  expect("0 product a fill", "0 100 0 0 0 0 0");
}

void check_replays(u32* to) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  simgpu_confine(stream, "captured", nullptr, 0);
  tally<<<1, 32, 0, stream>>>(to);
  simgpu_confine(stream, "", nullptr, 0);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiateWithFlags(&replay, graph);
  for (const char* work : {"1 captured tally", "2 captured tally"}) {
    cudaGraphLaunch(replay, stream);
    expect(work, "4 4 1 0 0 0 0");
  }
}

void expect_line(const char* suffix, const std::string& wanted) {
  if (std::ranges::count(lines_of_counts(suffix), wanted, with_spaces) == 1) return;
  ++faults;
  std::printf("The counts%s lack the line: %s\n", suffix, wanted.c_str());
}

}  // namespace

int main(int count, char**) {
  if (count > 1) {
    expect_line(".kernels", "tally 3 12 12 4 0 0 0 0");
    expect_line(".launches", "global 6 648 1284 22 2 0 0 0");
    return faults != 0;
  }
  u32* from = on_device(std::vector<u32>(1024));
  u32* to = on_device(std::vector<u32>(1024));
  check_global(from, to);
  check_shared(reinterpret_cast<const char*>(from));
  check_library(from, to);
  check_replays(to);
  expect_line("",
              "replay launch kernel bytes_read bytes_written global_accesses uncoalesced "
              "shared_accesses bank_conflicts main_loop_conflicts");
  return faults != 0;
}
