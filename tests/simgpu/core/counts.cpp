#include "simgpu/core/counts.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <mutex>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/report.hpp"

namespace simgpu {
namespace {

constexpr const char* kColumns =
    "bytes_read\tbytes_written\tglobal_accesses\tuncoalesced\tshared_accesses\tbank_conflicts\t"
    "main_loop_conflicts\n";
using Row = std::array<std::uint64_t, 7>;

struct Total {
  std::uint64_t calls = 0;
  Row sums{};
};
using Totals = std::map<std::string, Total>;

struct Tables {
  std::mutex mutex;
  std::ofstream lines;
  Totals by_kernel;
  Totals by_launch;
};

Tables& tables() {
  static auto* const all = new Tables;
  return *all;
}

std::ofstream open_table(const char* suffix, const char* first_columns) {
  const std::string rank = setting("OMPI_COMM_WORLD_RANK", "0");
  const std::string path = setting("SIMGPU_COUNTS", "") + (rank == "0" ? "" : "." + rank) + suffix;
  std::ofstream file(path);
  if (!file) unsupported("counts in " + path + ", which cannot be written");
  file << first_columns << kColumns;
  return file;
}

void end_line(std::ostream& file, const Row& row) {
  for (const std::uint64_t value : row) file << '\t' << value;
  file << '\n' << std::flush;
}

std::string as_field(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c == '\t' || c == '\n'; }, ' ');
  return name;
}

std::uint64_t bytes_in(const std::vector<Footprint::Range>& ranges) {
  std::uint64_t bytes = 0;
  for (const auto& range : ranges) bytes += range.end - range.begin;
  return bytes;
}

Row row_of(const Footprint& footprint) {
  if (gpu().dry) return {};
  const AccessCounts& accesses = footprint.accesses;
  return {bytes_in(footprint.ranges(false)),
          bytes_in(footprint.ranges(true)) - footprint.workspace_bytes,
          accesses.global,
          accesses.uncoalesced,
          accesses.shared,
          accesses.conflicts,
          accesses.main_loop_conflicts};
}

void write_totals(std::ofstream file, const Totals& totals) {
  for (const auto& [name, total] : totals)
    end_line(file << name << '\t' << total.calls, total.sums);
}

[[gnu::destructor]] void write_all_totals() {
  const std::scoped_lock lock(tables().mutex);
  if (!tables().lines.is_open()) return;
  write_totals(open_table(".kernels", "kernel\tcalls\t"), tables().by_kernel);
  write_totals(open_table(".launches", "launch\tcalls\t"), tables().by_launch);
}

}  // namespace

bool counting() {
  static const bool wanted = !setting("SIMGPU_COUNTS", "").empty();
  return wanted;
}

std::string& launch_name() {
  thread_local std::string name;
  return name;
}

void write_counts(std::uint64_t replay, const std::string& launch, const std::string& kernel,
                  const Footprint& footprint) {
  Tables& all = tables();
  const std::scoped_lock lock(all.mutex);
  if (!all.lines.is_open()) all.lines = open_table("", "replay\tlaunch\tkernel\t");
  const std::string launch_field = as_field(launch);
  const std::string kernel_field = demangled(kernel);
  const Row row = row_of(footprint);
  end_line(all.lines << replay << '\t' << launch_field << '\t' << kernel_field, row);
  for (Total* total : {&all.by_kernel[kernel_field], &all.by_launch[launch_field]}) {
    ++total->calls;
    std::ranges::transform(total->sums, row, total->sums.begin(), std::plus{});
  }
}

}  // namespace simgpu
