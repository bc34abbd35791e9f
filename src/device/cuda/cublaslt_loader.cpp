#include "device/cuda/cublaslt_loader.hpp"

#include <string>

#include <dlfcn.h>

#include "lockstep/base/error.hpp"

namespace lockstep::device::cuda {
namespace {

/// Where the linker would look, and then where the build found it.
void* open_library() {
  const std::string name = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  for (const char* file : {name.c_str(), LOCKSTEP_CUBLASLT_FILE}) {
    if (void* library = dlopen(file, RTLD_LAZY)) return library;
  }
  throw Failure("cannot load {} ({}); add its folder to LD_LIBRARY_PATH", name, dlerror());
}

}  // namespace

void* cublaslt_symbol(const char* name) {
  static void* const library = open_library();
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) throw Failure("the cuBLASLt that was loaded has no {}", name);
  return symbol;
}

}  // namespace lockstep::device::cuda
