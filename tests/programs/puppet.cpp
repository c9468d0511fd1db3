// A GoogleTest binary whose cases come from the file "<program>.cases", so that one compiled
// program serves every test. Each line is a place and its steps: "Suite.case step step ...".
//
// Other places: @start and @main (before and after InitGoogleTest), @setup and @teardown (the
// global environment), @setup:Suite and @teardown:Suite, and @exit (after the last report).
//
// Steps:
//   fail, skip, crash, hang, death, exit=N, sleep=MS, flood=MB, print=TEXT ("+" is a space)
//   touch=FILE, await=FILE, daemon=FILE (leaves a child in a new session and writes its pid)
//   quiet, unreported (remove the printer, or the report writer), filter=FILTER (set the default)
//   mark=NAME, unmark=NAME (remembered in this process; the mark "omit:CASE" hides that case)
// Conditions, which guard the rest of the line:
//   if=NAME, unless=NAME, first=N (this place's first N runs, over all processes)
//
// Each case that runs appends "name pid devices" to "<program>.ledger".
#include <fcntl.h>
#include <gtest/gtest.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace {

std::string program;
std::map<std::string, std::vector<std::string>> script;
std::set<std::string> marks;

void append(const std::string& path, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644);
  dprintf(file, "%s", text.c_str());
  close(file);
}

long count_run(const std::string& place) {
  const std::string path = program + ".runs." + std::to_string(std::hash<std::string>()(place));
  append(path, "x");
  struct stat status;
  stat(path.c_str(), &status);
  return status.st_size;
}

void leave_daemon(const std::string& pid_file) {
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    execlp("sleep", "sleep", "600", nullptr);
  }
  append(pid_file, std::to_string(child) + "\n");
}

void print(std::string text) {
  for (char& letter : text)
    if (letter == '+') letter = ' ';
  puts(text.c_str());
  fflush(stdout);
}

void flood(int megabytes) {
  const std::string block(1 << 20, 'x');
  while (megabytes--) fwrite(block.data(), 1, block.size(), stdout);
  fflush(stdout);
}

void die_in_new_process() {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_DEATH(abort(), "");
}

void perform(const std::string& place) {
  for (const std::string& step : script[place]) {
    const std::string verb = step.substr(0, step.find('='));
    const std::string value = verb == step ? "" : step.substr(verb.size() + 1);
    if (verb == "if" && !marks.count(value)) return;
    if (verb == "unless" && marks.count(value)) return;
    if (verb == "first" && count_run(place) > std::stol(value)) return;
    if (verb == "mark") marks.insert(value);
    if (verb == "unmark") marks.erase(value);
    if (verb == "fail") FAIL() << place << " was told to fail";
    if (verb == "skip") GTEST_SKIP() << place << " was told to skip";
    if (verb == "crash") raise(SIGSEGV);
    if (verb == "exit") _exit(std::stoi(value));
    if (verb == "sleep") usleep(std::stol(value) * 1000);
    if (verb == "print") print(value);
    if (verb == "flood") flood(std::stoi(value));
    if (verb == "filter") testing::GTEST_FLAG(filter) = value;
    if (verb == "death") die_in_new_process();
    if (verb == "daemon") leave_daemon(value);
    if (verb == "touch") append(value, std::to_string(getpid()) + "\n");
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    if (verb == "quiet") delete listeners.Release(listeners.default_result_printer());
    if (verb == "unreported") delete listeners.Release(listeners.default_xml_generator());
    while (verb == "await" && access(value.c_str(), F_OK)) usleep(5000);
    while (verb == "hang") pause();
  }
}

std::string current_suite() {
  return testing::UnitTest::GetInstance()->current_test_suite()->name();
}

class Case : public testing::Test {
 public:
  explicit Case(std::string name) : name_(std::move(name)) {}
  static void SetUpTestSuite() { perform("@setup:" + current_suite()); }
  static void TearDownTestSuite() { perform("@teardown:" + current_suite()); }
  void TestBody() override {
    const char* devices = getenv("ROCR_VISIBLE_DEVICES");
    if (!devices) devices = getenv("HIP_VISIBLE_DEVICES");
    if (!devices) devices = getenv("CUDA_VISIBLE_DEVICES");
    append(program + ".ledger", name_ + " " + std::to_string(getpid()) + " " +
                                    (devices && *devices ? devices : "-") + "\n");
    perform(name_);
  }

 private:
  std::string name_;
};

class World : public testing::Environment {
  void SetUp() override { perform("@setup"); }
  void TearDown() override { perform("@teardown"); }
};

}  // namespace

int main(int argc, char** argv) {
  program = argv[0];
  std::vector<std::string> cases;
  std::ifstream file(program + ".cases");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string place;
    if (!(words >> place)) continue;
    if (place[0] != '@') cases.push_back(place);
    for (std::string step; words >> step;) script[place].push_back(step);
  }
  perform("@start");
  testing::InitGoogleTest(&argc, argv);
  perform("@main");
  testing::AddGlobalTestEnvironment(new World);
  for (const std::string& name : cases) {
    if (marks.count("omit:" + name)) continue;
    const size_t dot = name.find('.');
    testing::RegisterTest(name.substr(0, dot).c_str(), name.substr(dot + 1).c_str(), nullptr,
                          nullptr, __FILE__, __LINE__, [=]() -> Case* { return new Case(name); });
  }
  const int code = RUN_ALL_TESTS();
  if (!testing::GTEST_FLAG(list_tests)) perform("@exit");
  return code;
}
