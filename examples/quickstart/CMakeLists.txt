cmake_minimum_required(VERSION 3.20)
project(quickstart CXX)

find_package(GTest REQUIRED)
include(GoogleTest)
enable_testing()

add_executable(scan_test scan_test.cpp)
target_link_libraries(scan_test GTest::gtest_main)
gtest_discover_tests(scan_test NO_PRETTY_VALUES)

# An execute-then-validate pair.
add_test(NAME report-execute
         COMMAND scan_test --gtest_filter=Scan.* --gtest_output=xml:report.xml)
add_test(NAME report-validate COMMAND ${CMAKE_COMMAND} -E cat report.xml)
set_tests_properties(report-validate PROPERTIES
                     DEPENDS report-execute FAIL_REGULAR_EXPRESSION "<failure")
