// weights_probe FILE_OR_NAME OUT.h5: prints where the weights are, and copies them into OUT.h5.

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/hub.hpp"
#include "lockstep/io/weights.hpp"

int main(int argc, char** argv) try {
  namespace io = lockstep::io;
  if (argc != 3) return 2;
  const std::filesystem::path source = io::find_weights(argv[1]);
  std::cout << source.string();

  io::Hdf5Writer writer;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : io::read_weights(source)) {
    writer.write("model/" + name, tensor);
    names.push_back(name);
  }
  writer.write("names", names);
  writer.set_attribute("/", "name", source.filename().string());
  writer.set_attribute("/", "count", std::int64_t{std::ssize(names)});
  writer.set_attribute("/", "exact", true);
  writer.set_attribute("model", "scale", 0.1);
  writer.save(argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
