// The entry points through which nvcc's host code registers and launches kernels.

#include "simgpu/api/runtime_call.hpp"
#include "simgpu/core/gpu.hpp"
#include "simgpu/core/streams.hpp"
#include "simgpu/ptx/launch.hpp"
#include "simgpu/ptx/module.hpp"

using namespace simgpu;

struct CUkern_st {
  ptx::Module* module;
  std::string name;
  int most_dynamic_shared = -1;  ///< Unless it has opted in.
  int carveout = cudaSharedmemCarveoutDefault;
};

namespace {

constexpr std::size_t kDefaultShared = 48 << 10;
constexpr std::size_t kMostParameterBytes = 32764;

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared;
  cudaStream_t stream;
  bool dependent = false;
};

thread_local std::vector<Configuration> configurations;

std::map<const void*, CUkern_st>& kernels() {
  static auto* const registered = new std::map<const void*, CUkern_st>;
  return *registered;
}

CUkern_st& kernel_of(const void* host_function) {
  if (!kernels().contains(host_function)) fail(cudaErrorInvalidDeviceFunction, "no such kernel");
  return kernels().at(host_function);
}

std::size_t most_dynamic_shared(const CUkern_st& kernel, const ptx::Program& program) {
  return kernel.most_dynamic_shared < 0 ? kDefaultShared - program.shared_bytes
                                        : kernel.most_dynamic_shared;
}

void check_limits(const CUkern_st& kernel, const ptx::Program& program,
                  const Configuration& chosen) {
  const dim3 grid = chosen.grid;
  const dim3 block = chosen.block;
  const std::size_t threads = std::size_t{block.x} * block.y * block.z;
  if (grid.x - 1 >= 0x7fffffffU || grid.y - 1 >= 65535 || grid.z - 1 >= 65535 || block.z > 64 ||
      threads - 1 >= std::min<std::size_t>(1024, program.most_threads)) {
    fail(cudaErrorInvalidConfiguration, "a grid of ", grid.x, " x ", grid.y, " x ", grid.z,
         " blocks of ", threads, " threads, for ", demangled(kernel.name));
  }
  if (chosen.shared > most_dynamic_shared(kernel, program) ||
      program.shared_bytes > kDefaultShared) {
    fail(cudaErrorInvalidConfiguration, "too much shared memory, for ", demangled(kernel.name));
  }
  if (program.parameter_bytes > kMostParameterBytes) {
    fail(cudaErrorLaunchOutOfResources, "too many parameters, for ", demangled(kernel.name));
  }
}

void launch(const CUkern_st& kernel, const Configuration& chosen, void** arguments) {
  const ptx::Program& program = kernel.module->program(kernel.name);
  check_limits(kernel, program, chosen);
  ptx::Launch launch{&program,     kernel.name,   chosen.grid,
                     chosen.block, chosen.shared, chosen.dependent};
  launch.parameters.resize((program.parameter_bytes + 15) / 16 * 16);
  for (const auto& [offset, bytes] : program.parameters)
    std::memcpy(&launch.parameters[offset], *arguments++, bytes);
  submit(chosen.stream, make_work(kernel.name, [launch = std::move(launch)](Footprint& footprint) {
           count("kernel " + launch.kernel);
           if (!gpu().dry) ptx::run(launch, footprint);
         }));
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  struct Wrapper {
    int magic, version;
    const void* fatbin;
  };
  return reinterpret_cast<void**>(new ptx::Module(static_cast<Wrapper*>(wrapper)->fatbin));
}

void __cudaRegisterFunction(void** module, const char* host_function, char*, const char* name, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  kernels()[host_function] = {reinterpret_cast<ptx::Module*>(module), name};
  if (setting("SIMGPU_SUMMARY", "0") != "all") return;
  // Decoding it now shows at once whether an instruction is missing.
  kernels()[host_function].module->program(name);
  count(text("kernel ", name), 0);
}

void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, std::size_t, int, int) {}

char __cudaInitModule(void**) {
  return 1;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared,
                                     cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared,
                                       cudaStream_t* stream) {
  const Configuration chosen = configurations.back();
  configurations.pop_back();
  std::tie(*grid, *block, *shared, *stream) =
      std::tie(chosen.grid, chosen.block, chosen.shared, chosen.stream);
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(CUkern_st** kernel, const void* host_function) {
  *kernel = &kernels().at(host_function);
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(CUkern_st* kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared, cudaStream_t stream) {
  return runtime_call("a launch",
                      [&] { launch(*kernel, {grid, block, shared, stream}, arguments); });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared, cudaStream_t stream) {
  return runtime_call(
      "a launch", [&] { launch(kernel_of(function), {grid, block, shared, stream}, arguments); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return runtime_call("a launch", [&] {
    Configuration chosen{config->gridDim, config->blockDim, config->dynamicSmemBytes,
                         config->stream};
    for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
      if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) {
        // It only allows an overlap, and older GPUs make no use of that.
        chosen.dependent =
            attribute.val.programmaticStreamSerializationAllowed != 0 && gpu().capability >= 90;
      } else if (attribute.id != cudaLaunchAttributeIgnore) {
        unsupported(text("launch attribute ", attribute.id));
      }
    }
    launch(kernel_of(function), chosen, arguments);
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return runtime_call(__func__, [&] {
    CUkern_st& kernel = kernel_of(function);
    const ptx::Program& program = kernel.module->program(kernel.name);
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      require_argument(value >= 0 && value + program.shared_bytes <= gpu().most_shared,
                       "this GPU has less shared memory");
      kernel.most_dynamic_shared = value;
    } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
      require_argument(value >= -1 && value <= 100, "a carveout is a percentage, or -1");
      kernel.carveout = value;
    } else {
      unsupported(text("function attribute ", attribute));
    }
  });
}

/// Registers and local memory are ptxas's choice, so they are given as 0.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return runtime_call(__func__, [&] {
    const CUkern_st& kernel = kernel_of(function);
    const ptx::Program& program = kernel.module->program(kernel.name);
    *attributes = {};
    attributes->ptxVersion = kernel.module->ptx_capability();
    attributes->binaryVersion = kernel.module->binary_capability();
    attributes->sharedSizeBytes = program.shared_bytes;
    attributes->maxThreadsPerBlock = program.most_threads;
    attributes->maxDynamicSharedSizeBytes = most_dynamic_shared(kernel, program);
    attributes->preferredShmemCarveout = kernel.carveout;
  });
}

}  // extern "C"
