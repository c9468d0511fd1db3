// Takes a while and MEGABYTES of memory to start. Its first case runs the command in HELPER.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

TEST(Outer, first) { EXPECT_EQ(system(getenv("HELPER")), 0); }
TEST(Outer, second) {}

int main(int argc, char** argv) {
  const char* megabytes = getenv("MEGABYTES");
  const std::vector<char> memory(megabytes ? atol(megabytes) << 20 : 0, 1);
  usleep(300000);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
