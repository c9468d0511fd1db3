// A doctest binary that follows a script: see script.h.
// "tags" is one of skip, may_fail and should_fail. A running case cannot skip, so "skip" passes.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "script.h"

void puppet::fail(const std::string& place) {
  INFO(place, " was told to fail");
  const int sum = 1 + 1;
  SUBCASE("sums") { CHECK(sum == 3); }
}

void puppet::skip(const std::string&) {}

// A case is a plain function, so its line number says which one it is.
static void run_current() {
  puppet::run(puppet::cases[doctest::getContextOptions()->currentTest->m_line - 1]);
}

int main(int argc, char** argv) {
  puppet::start(argc, argv);
  unsigned line = 0;
  for (const puppet::Case& one : puppet::cases) {
    doctest::detail::TestSuite suite;
    doctest::detail::TestCase test(run_current, __FILE__, ++line, suite * one.suite.c_str());
    doctest::detail::regTest(test * one.name.c_str() * doctest::skip(one.tags == "skip") *
                             doctest::may_fail(one.tags == "may_fail") *
                             doctest::should_fail(one.tags == "should_fail"));
  }
  doctest::Context context(argc, argv);
  if (puppet::marks.count("idle")) context.setOption("no-run", true);
  const int code = context.run();
  if (!context.shouldExit()) puppet::perform("@exit");
  return code;
}
