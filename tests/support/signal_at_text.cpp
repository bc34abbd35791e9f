// With LD_PRELOAD, raises SIGUSR1 in a program as it prints the text in SIGNAL_AT_TEXT. The signal
// thus comes at a known point of its work, however the host schedules it.

#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <string_view>

#include <dlfcn.h>

extern "C" std::size_t fwrite(const void* bytes, std::size_t size, std::size_t count, void* file) {
  static const auto real = reinterpret_cast<decltype(&fwrite)>(dlsym(RTLD_NEXT, "fwrite"));
  static const char* const text = std::getenv("SIGNAL_AT_TEXT");
  const std::string_view printed(static_cast<const char*>(bytes), size * count);
  if (text != nullptr && printed.find(text) != std::string_view::npos) {
    static_cast<void>(std::raise(SIGUSR1));
  }
  return real(bytes, size, count, file);
}
