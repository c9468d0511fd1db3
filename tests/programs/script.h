// The script language of puppet.cpp, for the puppets of other frameworks.
//
// A place may hold any byte as %XX, and the ledger keeps that spelling. There are no suites and no
// global environment, so the only other places are @start and @exit.
//
// Further steps:
//   soft_fail (goes on with the next step), throw, say=TEXT (to std::cout), fork (a child runs on through the framework, and is waited for)
//   leave=CODE (exit(), which unlike "exit" runs the destructors), rank=N (the rest is for that rank)
//   close (all descriptors but the first three), run=COMMAND, silence (std::cout prints nothing)
//   if_redirected (the rest runs if std::cout does not lead to descriptor 1)
// These describe the case, wherever they stand:
//   name=NAME (instead of the place, so that names can repeat), tags=TAGS, suite=SUITE
// The mark "watched" is set if an argument chooses a reporter. These, set at @start, change main():
//   deaf (passes on only its first argument), shift (keeps that one to itself),
//   idle (tells doctest to run nothing)
#pragma once
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "steps.h"

namespace puppet {

// Each framework's puppet defines these two.
void fail(const std::string& place);
void skip(const std::string& place);

struct Case {
  std::string place, name, tags, suite;
};

inline std::string program;
inline std::map<std::string, std::vector<std::string>> script;
inline std::set<std::string> marks;
inline std::vector<Case> cases;

inline std::string decoded(const std::string& text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool escaped = text[at] == '%';
    plain += escaped ? char(std::stoi(text.substr(at + 1, 2), nullptr, 16)) : text[at];
    if (escaped) at += 2;
  }
  return plain;
}

inline std::string spaced(std::string text) {
  for (char& letter : text)
    if (letter == '+') letter = ' ';
  return decoded(text);
}

inline void print(const std::string& text) {
  fwrite(text.data(), 1, text.size(), stdout);
  fflush(stdout);
}

inline bool can_capture_output() {
  std::cout.flush();
  FILE* captured = tmpfile();
  const int saved = dup(1);
  dup2(fileno(captured), 1);
  std::cout << "x" << std::flush;
  const bool has_arrived = lseek(1, 0, SEEK_END) == 1;
  dup2(saved, 1);
  close(saved);
  fclose(captured);
  return has_arrived;
}

inline void perform(const std::string& place) {
  for (const std::string& step : script[place]) {
    const std::string verb = step.substr(0, step.find('='));
    const std::string value = verb == step ? "" : step.substr(verb.size() + 1);
    if (verb == "if" && !marks.count(value)) return;
    if (verb == "unless" && marks.count(value)) return;
    if (verb == "first" && count_run(program, place) > std::stol(value)) return;
    if (verb == "rank" && value != getenv("PMI_RANK")) return;
    if (verb == "if_descriptors" && !has_extra_descriptor()) return;
    if (verb == "if_redirected" && can_capture_output()) return;
    if (verb == "mark") marks.insert(value);
    if (verb == "unmark") marks.erase(value);
    if (verb == "fail") return fail(place);
    if (verb == "soft_fail") fail(place);
    if (verb == "skip") return skip(place);
    if (verb == "throw") throw std::runtime_error(place + " was told to throw");
    if (verb == "crash") raise(SIGSEGV);
    if (verb == "exit") _exit(std::stoi(value));
    if (verb == "leave") exit(std::stoi(value));
    if (verb == "sleep") usleep(std::stol(value) * 1000);
    if (verb == "print") print(spaced(value) + "\n");
    if (verb == "say") std::cout << spaced(value) << std::endl;
    if (verb == "flood") print(std::string(std::stol(value) << 20, 'x'));
    for (int file = 3; verb == "close" && file < 64; ++file) close(file);
    if (verb == "run" && system(spaced(value).c_str()) < 0) abort();
    if (verb == "silence") std::cout.setstate(std::ios::badbit);
    if (verb == "daemon") leave_daemon(value);
    if (verb == "touch") append(value, std::to_string(getpid()) + "\n");
    if (verb == "fork") {
      const pid_t child = fork();
      if (child == 0) marks.insert("child");
      else waitpid(child, nullptr, 0);
    }
    while (verb == "await" && access(value.c_str(), F_OK)) usleep(5000);
    while (verb == "hang") pause();
  }
}

inline void run(const Case& one) {
  note_in_ledger(program, one.place);
  perform(one.place);
}

inline void take_arguments(int& argc, char**& argv) {
  if (marks.count("deaf") && argc > 2) argc = 2;
  if (marks.count("shift") && argc > 1) argv[1] = argv[0], ++argv, --argc;
}

inline void start(int& argc, char**& argv) {
  program = argv[0];
  std::vector<Case> found;
  std::ifstream file(program + ".cases");
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    Case one;
    if (!(words >> one.place)) continue;
    one.name = decoded(one.place);
    for (std::string step; words >> step;) {
      script[one.place].push_back(step);
      if (step.rfind("name=", 0) == 0) one.name = decoded(step.substr(5));
      if (step.rfind("tags=", 0) == 0) one.tags = step.substr(5);
      if (step.rfind("suite=", 0) == 0) one.suite = step.substr(6);
    }
    if (one.place[0] != '@') found.push_back(one);
  }
  for (int at = 1; at < argc; ++at)
    if (argv[at][0] == '-' && std::string(argv[at]).find("reporter") != std::string::npos)
      marks.insert("watched");
  perform("@start");
  take_arguments(argc, argv);
  for (const Case& one : found)
    if (!marks.count("omit:" + one.place)) cases.push_back(one);
}

}  // namespace puppet
