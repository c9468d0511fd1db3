# A library that installs its tests, as ROCm's projects do:
#
#   cmake -S . -B build && cmake --build build && cmake --install build --prefix build/prefix
#   proctor run build/prefix --tier quick
cmake_minimum_required(VERSION 3.16)
project(scan CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(GTest REQUIRED)

add_library(scan SHARED src/scan.cpp)
target_include_directories(scan PUBLIC src)

add_executable(scan-tool src/tool.cpp)
target_link_libraries(scan-tool PRIVATE scan)

add_executable(scan-test test/scan_test.cpp)
target_link_libraries(scan-test PRIVATE scan GTest::gtest_main)

# Nothing installed names the prefix. The runner's PATH and LD_LIBRARY_PATH find these.
install(TARGETS scan-tool RUNTIME DESTINATION bin)
install(TARGETS scan LIBRARY DESTINATION share/scan/examples/lib)
install(TARGETS scan-test RUNTIME DESTINATION share/scan/tests)
install(FILES test/installed_tests.cmake DESTINATION share/scan/tests RENAME CTestTestfile.cmake)
install(FILES test/test_categories.yaml DESTINATION share/scan/tests)
