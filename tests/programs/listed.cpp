// Cases with parameters, and a `main` whose habit in a listing is given by HABIT.
// Each start appends a line to the file "starts".
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

class Case : public testing::Test {
  void TestBody() override {}
};

TEST(Plain, DISABLED_first) {}
TEST(Plain, second) {}

template <typename T>
class Typed : public testing::Test {};
TYPED_TEST_SUITE(Typed, testing::Types<int>);
TYPED_TEST(Typed, one) {}

class Valued : public testing::TestWithParam<const char*> {};
TEST_P(Valued, one) {}
INSTANTIATE_TEST_SUITE_P(Some, Valued, testing::Values("two\n  lines"));

void add(const char* suite, const char* name) {
  testing::RegisterTest(suite, name, nullptr, nullptr, __FILE__, __LINE__,
                        []() -> Case* { return new Case; });
}

int main(int argc, char** argv) {
  const std::string habit = getenv("HABIT");
  const bool is_sharded = getenv("GTEST_TOTAL_SHARDS");
  if (habit == "shards itself" && is_sharded) {
    unsetenv("GTEST_TOTAL_SHARDS");
    unsetenv("GTEST_SHARD_INDEX");
    setenv("HABIT", "makes its shard", 1);
    execv(argv[0], argv);  // Newer versions of GoogleTest read the variables before `main`.
  }
  std::ofstream("starts", std::ios::app) << "start\n";
  if (habit == "refuses shards" && is_sharded) return 1;
  testing::InitGoogleTest(&argc, argv);
  if (habit != "makes its shard") add("Größe", "a b");
  if (habit == "breaks a name") add("Größe", "c\n  d");
  add("Last", "one");
  if (habit.rfind("hides", 0) == 0) testing::GTEST_FLAG(filter) = "-Typed*";
  if (habit == "prints around") printf("Loading.\n  device0\n");
  if (habit == "prints no newline") printf("Loading ");
  if (habit == "closes its output") fclose(stdout);
  const int code = RUN_ALL_TESTS();
  if (habit == "prints around") printf("Done.\n  device0\n");
  if (habit == "prints a case") printf("  device0\n");
  if (habit == "hides and prints a case") printf("  device 0\n");
  if (habit == "cuts its output" && ftruncate(1, lseek(1, 0, SEEK_CUR) - 2)) return 1;
  return code;
}
