// A memory pool with two bugs, for proctor to find.
#include <gtest/gtest.h>

int bytes_in_use = 0;

// The first bug: a size that is already a multiple of 64 grows too.
int aligned(int size) { return (size / 64 + 1) * 64; }

void allocate(int size) { bytes_in_use += aligned(size); }
void release(int size) { bytes_in_use -= aligned(size); }

TEST(Align, RoundsUp) { EXPECT_EQ(aligned(100), 128); }

TEST(Align, KeepsMultiples) { EXPECT_EQ(aligned(128), 128); }

TEST(Pool, Releases) {
  const int before = bytes_in_use;
  allocate(100);
  release(100);
  EXPECT_EQ(bytes_in_use, before);
}

// The second bug: this case releases nothing, so a later one fails in the same process.
TEST(Pool, Allocates) {
  allocate(100);
  EXPECT_GE(bytes_in_use, 100);
}

TEST(Pool, OnADevice) { GTEST_SKIP() << "this example has no device code"; }

TEST(Stats, StartAtZero) { EXPECT_EQ(bytes_in_use, 0); }
