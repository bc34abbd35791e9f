#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/device/convolution.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

enum class Backend { cpu, cuda };

inline constexpr std::size_t kAlignment = 256;

/// Device memory, aligned to kAlignment.
using Memory = std::unique_ptr<std::byte, void (*)(std::byte*)>;

/// Launches on different streams may overlap.
enum class Stream {
  main,
  /// Weight gradients, which nothing needs until the update.
  side,
  /// The exchange of gradient buckets.
  exchange,
};

/// Bytes that a launch may touch.
struct Region {
  const std::byte* address = nullptr;
  std::size_t bytes = 0;
  bool writes = false;
  /// Tells apart the buffers that take turns at an address. Null for bytes that the host also uses
  /// or that outlast a run.
  const void* buffer = nullptr;
};

struct Launch {
  std::string name;
  Stream stream = Stream::main;
  /// The earlier launches, on any stream, that must have finished. Any order that respects these
  /// gives the same bits, and the order of the list is one such.
  std::vector<std::size_t> after;
  /// Enqueues the work. It allocates nothing and, on CUDA, can be captured into a graph.
  std::function<void(const Queue&)> run;
  /// Whether all ranks take part.
  bool collective = false;
  /// The memory that the launch touches, from which `after` was found. The simulated GPU refuses
  /// any other access.
  std::vector<Region> regions;
};

/// A list of launches, ready to run many times.
class Program {
 public:
  virtual ~Program() = default;
  /// Runs each launch exactly once, after all earlier work of the device. It may return early.
  virtual void run() = 0;
};

/// What the result depends on, besides recipe, data and build.
struct DeviceInfo {
  Backend backend = Backend::cpu;
  /// The GPU's model, or the CPU's instruction set.
  std::string model;
  /// Name to version.
  std::map<std::string, std::string> libraries;
  /// The activation type of `precision: auto`.
  DType native_dtype = DType::f32;
  /// The activation types that it can train in.
  std::vector<DType> dtypes;
  /// Equal for ranks that share a GPU. Empty on the CPU.
  std::string uuid;
  /// Whether it is the tests' GPU in software, whose times mean nothing.
  bool simulated = false;
  /// Whether its 16-bit convolutions take a ConvFusion.
  bool fuses_norms = false;
};

/// Gives all ranks the first text that is not empty among those that they pass, or none.
using FirstOfRanks = std::function<std::string(const std::string&)>;

/// One CPU process or one GPU. Calls come from one thread and take effect in their order.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  /// What a model may take now, leaving room for the libraries, if `sharers` ranks draw on this
  /// memory: a host's ranks on the CPU, or those of one GPU.
  virtual std::size_t free_bytes(int sharers) = 0;
  /// If other processes held much of a GPU when it was opened, a sentence that says so.
  virtual std::string crowding() const { return {}; }
  /// Filled with zeros. Throws a Failure that gives the size wanted and the size free.
  virtual Memory allocate(std::size_t bytes) = 0;
  /// `source` may be reused as soon as this returns.
  virtual void upload(void* target, std::span<const std::byte> source) = 0;
  /// Waits for all earlier work.
  virtual void download(std::span<std::byte> target, const void* source) = 0;
  virtual void synchronize() = 0;

  /// Is called over and over while the host waits for the device, and may throw to end the wait.
  /// That is how a rank stuck in a collective learns that another has failed.
  virtual void while_waiting(std::function<void()> poll) = 0;

  /// Lets a program with collectives replay as a graph on all ranks or on none.
  virtual void share_decisions(const FirstOfRanks& /*first*/) {}
  /// Is told, once, that programs cannot be replayed and why.
  virtual void on_slow_launches(const std::function<void(const std::string&)>& /*tell*/) {}
  /// Waits for any graph that is being replayed.
  virtual void finish_replays() {}

  /// The main stream, for work outside a Program.
  virtual Queue queue() = 0;

  /// Asking again is quick. On a GPU, a kernel that gives a wrong result is a Failure.
  virtual std::shared_ptr<const ConvKernel> convolution(const ConvProblem& problem) = 0;
  virtual std::unique_ptr<Program> compile(std::vector<Launch> launches) = 0;

  /// For each one-lane problem that a library has served so far, a digest of how it rounds. Ranks
  /// that differ in a digest do not give the same bits.
  virtual std::map<ConvProblem, std::string> references() const { return {}; }

  /// What `convolution` has settled on after a search, as text for `recall` in a later job.
  virtual std::string choices() const { return {}; }
  /// Takes the text of an earlier `choices`, to skip those searches. Each choice is proved again,
  /// so no text can change a result.
  virtual void recall(const std::string& /*choices*/) {}
};

struct CpuOptions {
  int threads = 1;
};

std::unique_ptr<Device> open_cpu(const CpuOptions& options);

struct CudaStatus {
  int devices = 0;
  /// With no devices, a sentence that says why: built without CUDA, no driver, driver too old.
  std::string why_none;
  /// Whether the host has a GPU all the same, which this build or its libraries cannot use.
  bool unused_gpu = false;
};

/// Never throws, and works on a host without a driver.
CudaStatus probe_cuda();

/// Opens GPU `local_rank` modulo the number that this process sees.
std::unique_ptr<Device> open_cuda(int local_rank);

}  // namespace lockstep::device
