// What the puppets of all frameworks do alike. puppet.cpp explains the steps.
#pragma once
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace puppet {

inline void append(const std::string& path, const std::string& text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0644);
  dprintf(file, "%s", text.c_str());
  close(file);
}

inline void note_in_ledger(const std::string& program, const std::string& name) {
  const char* devices = getenv("ROCR_VISIBLE_DEVICES");
  if (!devices) devices = getenv("HIP_VISIBLE_DEVICES");
  if (!devices) devices = getenv("CUDA_VISIBLE_DEVICES");
  append(program + ".ledger",
         name + " " + std::to_string(getpid()) + " " + (devices && *devices ? devices : "-") + "\n");
}

inline long count_run(const std::string& program, const std::string& place) {
  const std::string path = program + ".runs." + std::to_string(std::hash<std::string>()(place));
  append(path, "x");
  struct stat status;
  stat(path.c_str(), &status);
  return status.st_size;
}

inline void leave_daemon(const std::string& pid_file) {
  const pid_t child = fork();
  if (child == 0) {
    setsid();
    execlp("sleep", "sleep", "600", nullptr);
  }
  append(pid_file, std::to_string(child) + "\n");
}

inline bool has_extra_descriptor() {
  for (int file = 3; file < 64; ++file) {
    char target[4096] = "";
    const std::string link = "/proc/self/fd/" + std::to_string(file);
    if (readlink(link.c_str(), target, sizeof target - 1) < 0) continue;
    // CTest leaves its own log open.
    if (std::string(target).find("/Testing/Temporary/") == std::string::npos) return true;
  }
  return false;
}

}  // namespace puppet
