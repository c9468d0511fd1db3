// A GoogleTest binary with real bugs, for memory checkers and debuggers.
#include <gtest/gtest.h>

int* volatile escaped;

void write_through_null() { *escaped = 1; }

TEST(Memory, fine) { delete new int; }
TEST(Memory, leaks) {
  escaped = new int[100];
  escaped = nullptr;
}
TEST(Other, crashes) { write_through_null(); }
TEST(Other, fails) { EXPECT_EQ(escaped, escaped + 1); }
