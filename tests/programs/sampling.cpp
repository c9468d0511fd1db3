// Like rocfft-test, it draws its cases at random unless it is given "--seed N", and it refuses
// two seeds. Each process appends its other arguments and its seed to "<program>.seeds".
// With FAIL set, every case fails.
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <string>

class Case : public testing::Test {
  void TestBody() override { EXPECT_FALSE(getenv("FAIL")); }
};

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  unsigned long seed = std::random_device()();
  int seeds = 0;
  std::string record;
  for (int index = 1; index < argc; ++index) {
    if (argv[index] != std::string("--seed")) {
      record += argv[index] + std::string(" ");
    } else {
      seed = std::stoul(argv[++index]);
      if (++seeds > 1) return 2;
    }
  }
  std::ofstream(argv[0] + std::string(".seeds"), std::ios::app) << record << seed << "\n";
  printf("Random seed: %lu\n", seed);

  std::mt19937 draw(seed);
  for (int index = 0; index < 12; ++index) {
    const std::string name = "vs_fftw/complex_forward_len_" + std::to_string(draw());
    testing::RegisterTest("random/accuracy_test", name.c_str(), nullptr, nullptr, __FILE__,
                          __LINE__, []() -> Case* { return new Case; });
  }
  return RUN_ALL_TESTS();
}
