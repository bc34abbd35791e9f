lockstep_part(io
  PUBLIC lockstep::base
  PRIVATE HDF5::HDF5 JPEG::JPEG PNG::PNG TIFF::TIFF WebP FFmpeg Pango LibArchive::LibArchive
          ZLIB::ZLIB Iconv::Iconv nlohmann_json::nlohmann_json CURL::libcurl OpenSSL::Crypto
          Threads::Threads)

# HDF5 2's package also defines the C library's feature macros, which void the precompiled header.
if(TARGET hdf5-shared)
  set_property(TARGET hdf5-shared PROPERTY INTERFACE_COMPILE_DEFINITIONS H5_BUILT_AS_DYNAMIC_LIB)
endif()
