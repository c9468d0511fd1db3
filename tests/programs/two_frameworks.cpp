// Links GoogleTest, as for its mocks, and holds doctest's marker too.
#include <gtest/gtest.h>

const char* linked = "doctest version is \"";

#ifdef WITH_A_CASE
TEST(A, b) {}
#endif

int main() { testing::InitGoogleTest(); }
