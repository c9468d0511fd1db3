// A `main` that hides a case, makes another only outside shards, and prints what looks like a list.
#include <gtest/gtest.h>

class Case : public testing::Test {
  void TestBody() override {}
};

class Failing : public testing::Test {
  void TestBody() override { FAIL(); }
};

template <typename T>
void add(const char* suite, const char* name) {
  testing::RegisterTest(suite, name, nullptr, nullptr, __FILE__, __LINE__,
                        []() -> T* { return new T; });
}

int main(int argc, char** argv) {
  testing::GTEST_FLAG(filter) = "-Hidden.*";
  testing::InitGoogleTest(&argc, argv);
  add<Case>("Größe", "a b");
  add<Failing>("Hidden", "fails");
  if (!getenv("GTEST_TOTAL_SHARDS")) add<Failing>("Unsharded", "fails");
  const int code = RUN_ALL_TESTS();
  printf("  done\n");
  return code;
}
