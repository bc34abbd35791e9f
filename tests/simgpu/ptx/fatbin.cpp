#include "simgpu/ptx/fatbin.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include <dlfcn.h>

#include "simgpu/core/report.hpp"

namespace simgpu::ptx {
namespace {

struct Header {
  std::uint32_t magic;
  std::uint16_t version, size;
  std::uint64_t contents_size;
};

struct Entry {
  std::uint16_t kind, version;
  std::uint32_t size;
  std::uint64_t contents_size;
  std::uint32_t packed_size, unknown[2], capability, name[2];
  std::uint64_t flags, reserved, unpacked_size;
};

constexpr std::uint32_t kMagic = 0xba55ed50;
constexpr std::uint16_t kPtx = 1;
constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;

/// Opened by name, since hosts have these libraries far more often than their headers.
template <class Function>
Function* function_of(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY);
  if (handle == nullptr) unsupported(text("compressed PTX without ", library));
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

std::string text_of(const Entry& entry) {
  const char* packed = reinterpret_cast<const char*>(&entry) + entry.size;
  if ((entry.flags & (kLz4 | kZstd)) == 0) return {packed, strnlen(packed, entry.contents_size)};
  std::string plain(entry.unpacked_size, '\0');
  const std::size_t size =
      (entry.flags & kZstd) != 0
          ? function_of<std::size_t(void*, std::size_t, const void*, std::size_t)>(
                "libzstd.so.1", "ZSTD_decompress")(plain.data(), plain.size(), packed,
                                                   entry.packed_size)
          : function_of<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
                packed, plain.data(), entry.packed_size, plain.size());
  if (size != plain.size()) unsupported("this fat binary's compression");
  return plain.substr(0, plain.find('\0'));
}

}  // namespace

Image extract_ptx(const void* fatbin, int capability) {
  const auto& header = *static_cast<const Header*>(fatbin);
  if (header.magic != kMagic) unsupported("this kind of fat binary");
  const char* next = static_cast<const char*>(fatbin) + header.size;
  // As the driver chooses: the latest machine code of the GPU's generation, or else the latest PTX.
  std::map<int, const Entry*> texts;
  int machine_code = 0;
  for (const char* end = next + header.contents_size; next < end;) {
    const auto& entry = *reinterpret_cast<const Entry*>(next);
    const auto target = static_cast<int>(entry.capability);
    next += entry.size + entry.contents_size;
    if (target > capability) continue;
    if (entry.kind == kPtx) texts[target] = &entry;
    if (entry.kind != kPtx && target / 10 == capability / 10)
      machine_code = std::max(machine_code, target);
  }
  if (machine_code == 0 && texts.empty()) {
    fail(cudaErrorNoKernelImageForDevice, "there is no code for sm_", capability);
  }
  const int chosen = machine_code > 0 ? machine_code : texts.rbegin()->first;
  if (!texts.contains(chosen)) {
    unsupported(text("machine code for sm_", chosen, " without its PTX, which `-real` leaves out"));
  }
  count(text("modules of PTX for sm_", chosen));
  return {text_of(*texts.at(chosen)), chosen, machine_code > 0 ? machine_code : capability};
}

}  // namespace simgpu::ptx
