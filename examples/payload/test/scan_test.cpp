#include "scan.h"

#include <gtest/gtest.h>

#include <numeric>

namespace {

TEST(Smoke, NothingGivesNothing) { EXPECT_TRUE(inclusive_scan({}).empty()); }

TEST(Smoke, NegativeValuesCancel) {
  EXPECT_EQ(inclusive_scan({4, -4, 1}), (std::vector<long>{4, 0, 1}));
}

class Length : public testing::TestWithParam<int> {};

TEST_P(Length, AgreesWithPartialSum) {
  std::vector<long> values(GetParam()), expected(GetParam());
  std::iota(values.begin(), values.end(), -7);
  std::partial_sum(values.begin(), values.end(), expected.begin());
  EXPECT_EQ(inclusive_scan(values), expected);
}

INSTANTIATE_TEST_SUITE_P(Small, Length, testing::Values(1, 2, 3, 63, 64, 65));
INSTANTIATE_TEST_SUITE_P(Large, Length, testing::Values(4095, 4096, 4097));
INSTANTIATE_TEST_SUITE_P(Huge, Length, testing::Values(1 << 18));

}  // namespace
