// With LD_PRELOAD, makes flock fail as it does on Lustre mounted without that option.

#include <cerrno>

extern "C" int flock(int /*descriptor*/, int /*operation*/) {
  errno = ENOSYS;
  return -1;
}
