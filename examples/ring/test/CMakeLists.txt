add_executable(ring_test ring_test.cpp)
target_link_libraries(ring_test PRIVATE ring GTest::gtest)
