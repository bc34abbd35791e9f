#include "lockstep/cli/main.hpp"

int main(int argc, char** argv) {
  return lockstep::cli::main(argc, argv);
}
