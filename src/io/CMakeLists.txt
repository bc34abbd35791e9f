lockstep_part(io
  PUBLIC lockstep::base
  PRIVATE HDF5::HDF5 JPEG::JPEG PNG::PNG ZLIB::ZLIB nlohmann_json::nlohmann_json CURL::libcurl
          OpenSSL::Crypto Threads::Threads)
