#include "tools/doctor/routes.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include <fmt/format.h>

#include "lockstep/io/files.hpp"

namespace lockstep::tools {
namespace {

namespace fs = std::filesystem;

/// Open MPI deals messages out among interfaces, so each may carry only a part.
constexpr double kLeastShare = 0.05;
/// A port counts in words of four bytes.
constexpr double kBytesPerPortWord = 4;

fs::directory_iterator entries(const fs::path& folder) {
  std::error_code missing;
  return {folder, missing};
}

/// What follows each `marker` in `text`, up to any of the characters in `ends`.
std::set<std::string> after_each(const std::string& text, const std::string& marker,
                                 const char* ends) {
  std::set<std::string> found;
  for (auto at = text.find(marker); at != std::string::npos; at = text.find(marker, at)) {
    at += marker.size();
    found.insert(text.substr(at, text.find_first_of(ends, at) - at));
  }
  return found;
}

/// "NET/IB/0(1)/GDRDMA" as "NET/IB/GDRDMA".
std::string without_numbers(const std::string& route) {
  std::string plain;
  std::istringstream parts(route);
  for (std::string part; std::getline(parts, part, '/');) {
    if (part.find_first_of("0123456789") != 0) plain += (plain.empty() ? "" : "/") + part;
  }
  return plain;
}

}  // namespace

Counters read_counters(const fs::path& root) {
  Counters counters;
  // After the name come eight counts of what was received, and then the bytes sent.
  std::istringstream lines(contents(root / "proc/self/net/dev"));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.rfind(':');
    if (colon == std::string::npos) continue;
    const std::size_t start = line.find_first_not_of(' ');
    std::istringstream counts(line.substr(colon + 1));
    double& sent = counters[line.substr(start, colon - start)];
    for (int field = 0; field < 9; ++field) counts >> sent;
  }
  for (const auto& adapter : entries(root / "sys/class/infiniband")) {
    for (const auto& port : entries(adapter.path() / "ports")) {
      double words = 0;
      std::ifstream(port.path() / "counters/port_xmit_data") >> words;
      counters[adapter.path().filename() / port.path().filename()] = kBytesPerPortWord * words;
    }
  }
  return counters;
}

std::set<std::string> carriers(const Counters& before, const Counters& after, double sent) {
  std::set<std::string> names;
  for (const auto& [name, bytes] : after) {
    const auto earlier = before.find(name);
    if (earlier != before.end() && bytes - earlier->second > kLeastShare * sent) names.insert(name);
  }
  return names;
}

std::string describe_carriers(const std::set<std::string>& names) {
  std::set<std::string> ports;
  std::set<std::string> interfaces;
  for (const std::string& name : names) {
    (name.find('/') == std::string::npos ? interfaces : ports).insert(name);
  }
  // IP over InfiniBand shows on the port as well.
  if (!interfaces.empty()) return "TCP on " + listed(interfaces);
  return ports.empty() ? "a fabric without byte counters" : "RDMA on " + listed(ports);
}

std::string mpi_components(const std::string& memory_map) {
  std::set<std::string> components;
  for (const char* framework : {"btl", "mtl", "pml"}) {
    for (const auto& name : after_each(memory_map, fmt::format("/mca_{}_", framework), ".")) {
      if (name != "self") components.insert(fmt::format("{} {}", framework, name));
    }
  }
  return components.empty() ? "" : "it has loaded " + listed(components);
}

std::string nccl_routes(const std::string& log) {
  std::set<std::string> routes;
  for (const auto& route : after_each(log, "] via ", " \n")) routes.insert(without_numbers(route));
  if (routes.empty()) return "";

  std::string text = listed(routes);
  for (const std::string& network : after_each(log, "Using network ", " \n")) {
    if (text.find("NET/" + network) == std::string::npos) continue;
    // Plug-ins with names such as IBext report their devices as IB.
    const std::string kind = network.starts_with("IB") ? "IB" : network;
    const auto devices = after_each(log, fmt::format("NET/{} : Using ", kind), ";\n");
    if (devices.empty()) continue;
    const std::string& first = *devices.begin();
    text += " on " + first.substr(0, first.find_last_not_of(' ') + 1);
  }
  return text;
}

NcclLog::NcclLog() {
  std::string name = fs::path(io::environment("TMPDIR").value_or("/tmp")) / "lockstep-nccl-XXXXXX";
  if (io::Descriptor(mkstemp(name.data())).get() < 0) return;
  path_ = name;
  setenv("NCCL_DEBUG_FILE", name.c_str(), 1);
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT,NET,P2P,SHM", 1);
}

NcclLog::~NcclLog() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

std::string contents(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

std::string listed(const std::set<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return text;
}

}  // namespace lockstep::tools
