// assignment_probe IN.safetensors OUT.h5
//
// Solves the file's "costs" and "labels" as graph::assign_rows takes them, and writes /rows.

#include <cstdio>

#include <fmt/format.h>

#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/safetensors.hpp"

#include "support/assignments.hpp"

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  const lockstep::NamedTensors given = lockstep::io::read_safetensors(arguments.at(1));
  lockstep::io::Hdf5Writer out;
  out.write("/rows", lockstep::testing::assigned_rows(*lockstep::device::open_cpu({}),
                                                      given.at("costs"), given.at("labels")));
  out.save(arguments.at(2));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
