set(HDF5_PREFER_PARALLEL OFF)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CURL REQUIRED)
find_package(Threads REQUIRED)

lockstep_part(io
  PUBLIC lockstep::base
  PRIVATE HDF5::HDF5 JPEG::JPEG PNG::PNG ZLIB::ZLIB nlohmann_json::nlohmann_json CURL::libcurl
          Threads::Threads)
