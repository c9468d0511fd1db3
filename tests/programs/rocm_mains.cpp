// Two habits, chosen by the program's name. Each case that runs appends its name to "<program>.ran".
//   rocblas-test: sets a filter of its own unless its arguments hold one, and has 2,400 long names.
//   kfdtest: like a GoogleTest before 1.8.1, it writes no JSON.
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <string>

static std::string ledger;

class Case : public testing::Test {
  void TestBody() override {
    std::ofstream(ledger, std::ios::app)
        << testing::UnitTest::GetInstance()->current_test_info()->name() << "\n";
  }
};

int main(int argc, char** argv) {
  ledger = argv[0] + std::string(".ran");
  const bool is_old = strstr(argv[0], "kfdtest");
  bool has_filter = false;
  for (int index = 1; index < argc; ++index) has_filter |= !strncmp(argv[index], "--gtest_filter=", 15);
  if (is_old) testing::GTEST_FLAG(output) = "";
  testing::InitGoogleTest(&argc, argv);
  if (is_old) testing::GTEST_FLAG(output) = "";
  if (!is_old && !has_filter) testing::GTEST_FLAG(filter) = "*";
  for (int index = 0; index < (is_old ? 3 : 2400); ++index) {
    const std::string name = std::string(90, 'x') + std::to_string(10000 + index);
    testing::RegisterTest("Gemm", name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          []() -> Case* { return new Case; });
  }
  return RUN_ALL_TESTS();
}
