#include "run/claim.hpp"

#include <array>
#include <charconv>
#include <fstream>
#include <optional>
#include <sstream>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/run/process.hpp"

#include "run/proc.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kPrefix = ".claim+";
constexpr auto kPause = 100ms;

struct Holder {
  /// Equal for processes that can see each other's pids: one boot, one pid namespace.
  std::string system;
  std::string pid;
  std::string start_time;
  std::string host;

  std::string file_name() const {
    return fmt::format("{}{}+{}+{}+{}", kPrefix, system, pid, start_time, host);
  }

  static Holder of(const fs::path& claim) {
    Holder holder;
    std::istringstream fields(claim.filename().string().substr(kPrefix.size()));
    for (std::string* field : {&holder.system, &holder.pid, &holder.start_time, &holder.host}) {
      std::getline(fields, *field, '+');
    }
    return holder;
  }

  static Holder this_process() {
    std::array<char, 128> host{};
    gethostname(host.data(), host.size() - 1);
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code ignored;
    const std::string pids = fs::read_symlink("/proc/self/ns/pid", ignored);
    return {Hasher().add(host.data()).add(boot).add(pids).hex(), std::to_string(getpid()),
            process_status(getpid()).value_or(ProcessStatus()).start_time, host.data()};
  }

  bool is_running_here() const {
    pid_t number = 0;
    std::from_chars(pid.data(), pid.data() + pid.size(), number);
    const auto status = process_status(number);
    return status && status->state != 'Z' && status->start_time == start_time;
  }
};

std::vector<fs::path> claims_in(const fs::path& folder) {
  std::vector<fs::path> claims;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(kPrefix)) claims.push_back(entry.path());
  }
  return claims;
}

/// Opening a file makes NFS ask the server for its time.
std::optional<std::chrono::nanoseconds> modified(const fs::path& path) {
  const io::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.get(), &status) != 0 && stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::chrono::seconds(status.st_mtim.tv_sec) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

bool touch(const fs::path& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
}

bool lives_on_this_host(const fs::path& claim, const ClaimTimes& times) {
  const Holder holder = Holder::of(claim);
  for (auto waited = 0ms; modified(claim) && holder.is_running_here(); waited += kPause) {
    if (waited >= times.grace) return true;
    std::this_thread::sleep_for(kPause);
  }
  return false;
}

/// Watches the claim until it is renewed or expires. Its age is by the file system's clock, which
/// all hosts share.
bool lives_on_another_host(const fs::path& claim, const ClaimTimes& times, Log& log) {
  const auto renewed = modified(claim);
  if (!renewed) return false;
  touch(claim.parent_path());
  const auto age = std::max(modified(claim.parent_path()).value_or(*renewed) - *renewed, 0ns);
  if (age >= times.expiry) return false;

  log.info("{} was last used on {}. Waiting up to {} s to see whether that job lives.",
           claim.parent_path().string(), Holder::of(claim).host,
           std::chrono::ceil<std::chrono::seconds>(times.expiry - age).count());
  for (auto waited = age; waited < times.expiry; waited += kPause) {
    std::this_thread::sleep_for(kPause);
    throw_if_stop_requested();
    if (const auto latest = modified(claim); latest != renewed) return latest.has_value();
  }
  return false;
}

void remove_dead_claims(const fs::path& folder, const Holder& self, const ClaimTimes& times,
                        Log& log) {
  for (const fs::path& claim : claims_in(folder)) {
    const Holder holder = Holder::of(claim);
    if (holder.system == self.system ? lives_on_this_host(claim, times)
                                     : lives_on_another_host(claim, times, log)) {
      throw BadInput(
          "{} is in use by another job: process {} on {}. Wait for it to end, or choose "
          "another --out.",
          folder.string(), holder.pid, holder.host);
    }
    // A rival that had only withdrawn its file may be back by now, and keeps it.
    if (holder.system != self.system || !holder.is_running_here()) fs::remove(claim);
  }
}

}  // namespace

Claim::Claim(const fs::path& folder, Log& log, const ClaimTimes& times) {
  const Holder self = Holder::this_process();
  file_ = folder / self.file_name();
  Random random(checksum(std::as_bytes(std::span(file_.native()))), 0, 0, "claim");
  while (true) {
    remove_dead_claims(folder, self, times, log);
    if (io::Descriptor(open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)).get() < 0) {
      throw Failure("Cannot write in {}: {}.", folder.string(),
                    std::generic_category().message(errno));
    }
    if (claims_in(folder) == std::vector{file_}) return;
    // Two jobs came at once. Both withdraw, for different times.
    fs::remove(file_);
    std::this_thread::sleep_for(kPause * random.uniform(0, 3));
  }
}

Claim::~Claim() {
  std::error_code ignored;
  fs::remove(file_, ignored);
}

std::optional<std::string> Claim::live_holder(const fs::path& folder, const ClaimTimes& times) {
  const std::string system = Holder::this_process().system;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  for (const fs::path& claim : claims_in(folder)) {
    const Holder holder = Holder::of(claim);
    if (holder.system == system ? holder.is_running_here()
                                : now - modified(claim).value_or(0ns) < times.expiry) {
      return fmt::format("process {} on {}", holder.pid, holder.host);
    }
  }
  return std::nullopt;
}

bool Claim::renew() const {
  return touch(file_) || (errno != ENOENT && errno != ESTALE);
}

}  // namespace lockstep::run
