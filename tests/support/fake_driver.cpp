// As libcuda.so.1, it makes a host seem to have one GPU.

extern "C" int cuInit(unsigned /*flags*/) {  // NOLINT(readability-identifier-naming)
  return 0;
}

extern "C" int cuDeviceGetCount(int* count) {  // NOLINT(readability-identifier-naming)
  *count = 1;
  return 0;
}
