find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(data_test PRIVATE JPEG::JPEG ZLIB::ZLIB)

# For tests/peers/test_images.py.
add_executable(image_probe peers/probes/image_probe.cpp)
target_link_libraries(image_probe PRIVATE lockstep::data)

target_link_libraries(data_mpi_test PRIVATE lockstep::comm)
