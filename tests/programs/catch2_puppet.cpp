// A Catch2 binary that follows a script: see script.h. Define VERSION as 2 or 3.
// Version 2 cannot skip, so there "skip" passes.
#if VERSION == 2
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#else
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_macros.hpp>
#endif

#include "script.h"

void puppet::fail(const std::string& place) {
  INFO(place << " was told to fail");
  const int sum = 1 + 1;
  SECTION("sums") { CHECK(sum == 3); }
}

void puppet::skip([[maybe_unused]] const std::string& place) {
#if VERSION == 3
  SKIP(place << " was told to skip");
#endif
}

struct Invoker : Catch::ITestInvoker {
  explicit Invoker(const puppet::Case& one) : one(one) {}
  void invoke() const override { puppet::run(one); }
  const puppet::Case& one;
};

int main(int argc, char** argv) {
  puppet::start(argc, argv);
  for (const puppet::Case& one : puppet::cases) {
#if VERSION == 2
    Catch::ITestInvoker* invoker = new Invoker(one);
#else
    auto invoker = Catch::Detail::make_unique<Invoker>(one);
#endif
    Catch::AutoReg(std::move(invoker), CATCH_INTERNAL_LINEINFO, one.suite, {one.name, one.tags});
  }
  Catch::Session session;
  const int code = session.run(argc, argv);
  const Catch::ConfigData& asked = session.configData();
#if VERSION == 2
  if (asked.listTestNamesOnly) return code;
#endif
  if (!asked.listTests) puppet::perform("@exit");
  return code;
}
