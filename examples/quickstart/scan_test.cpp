// A prefix sum in the form that GPUs use, with one CTest entry for each case.
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

std::vector<int> scan(std::vector<int> values) {
  for (size_t stride = 1; stride < values.size(); stride *= 2) {
    const std::vector<int> before = values;
    for (size_t index = stride; index < values.size(); ++index)
      values[index] += before[index - stride];
  }
  return values;
}

TEST(Scan, OfNothingIsEmpty) { EXPECT_TRUE(scan({}).empty()); }

TEST(Scan, KeepsSigns) { EXPECT_EQ(scan({1, -3, 2}), (std::vector<int>{1, -2, 0})); }

TEST(Scan, OnADevice) { GTEST_SKIP() << "this example has no device code"; }

class Lengths : public testing::TestWithParam<int> {};

TEST_P(Lengths, MatchTheSerialSum) {
  std::vector<int> values(GetParam()), expected(GetParam());
  std::iota(values.begin(), values.end(), 1);
  std::partial_sum(values.begin(), values.end(), expected.begin());
  EXPECT_EQ(scan(values), expected);
}

INSTANTIATE_TEST_SUITE_P(UpTo256, Lengths, testing::Range(1, 257));
