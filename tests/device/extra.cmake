add_library(fake_driver MODULE support/fake_driver.cpp)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                                             LIBRARY_OUTPUT_DIRECTORY fake_driver)
add_dependencies(device_test fake_driver)
target_compile_definitions(device_test PRIVATE FAKE_DRIVER_FOLDER="$<TARGET_FILE_DIR:fake_driver>")
