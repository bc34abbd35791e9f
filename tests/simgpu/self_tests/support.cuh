#pragma once

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

template <class T>
T* on_device(const std::vector<T>& values) {
  T* pointer = nullptr;
  cudaMalloc(&pointer, values.size() * sizeof(T));
  cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return pointer;
}

template <class T>
std::vector<T> on_host(const T* pointer, std::size_t count) {
  std::vector<T> values(count);
  if (cudaMemcpy(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost) != cudaSuccess)
    std::exit(1);
  return values;
}

inline int capability() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  return 10 * properties.major + properties.minor;
}

template <class... Parameters, class... Arguments>
cudaError_t launch_dependent(void (*kernel)(Parameters...), int blocks, int threads,
                             cudaStream_t stream, Arguments... arguments) {
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(blocks), dim3(threads), 0, stream, &attribute, 1};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// The lines that SIMGPU_COUNTS has got so far, or those of its sums.
inline std::vector<std::string> lines_of_counts(const char* suffix = "") {
  const char* path = std::getenv("SIMGPU_COUNTS");
  std::ifstream file(std::string(path != nullptr ? path : "") + suffix);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}
