// A temporary directory, and commands that run in it for a limited time.
#pragma once

#include <absl/status/statusor.h>
#include <poll.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace stallprof::diagnose {

struct OwnPrograms {
  std::filesystem::path stallprof;
  std::filesystem::path kernels;
};

absl::StatusOr<OwnPrograms> FindOwnPrograms();

// "it ended with status 3", or the like.
std::string DescribeEnd(int wait_status);

// While it lives, a signal that asks this process to quit ends the command and fails all later
// ones. The signal takes effect once the directory is gone.
class Workbench {
 public:
  static absl::StatusOr<std::unique_ptr<Workbench>> Create();
  ~Workbench();
  Workbench(const Workbench&) = delete;
  Workbench& operator=(const Workbench&) = delete;

  // Returns its standard output. If it fails, the error has its standard error, on one line.
  // A `setting` of the form NAME=VALUE replaces that variable in its environment.
  absl::StatusOr<std::string> Execute(std::vector<std::string> command,
                                      std::chrono::seconds patience, std::string setting = "");

  // For those who start commands of their own. The child gets a process group, so that all that it
  // starts can be ended with it, and the signal mask that this process had.
  pid_t Fork() const;
  // Sleeps until a child changes state, a signal asks to quit, one of `inputs` is ready, or a
  // fraction of a second has passed.
  void Await(std::vector<pollfd> inputs = {});

  bool is_interrupted() const { return quit_signal_ != 0; }
  const std::filesystem::path& directory() const { return directory_; }

 private:
  explicit Workbench(std::filesystem::path directory);
  // False if the child is still running by then, or a signal asks to quit.
  bool Wait(pid_t child, std::chrono::seconds patience, int& status);

  std::filesystem::path directory_;
  sigset_t awaited_{};
  sigset_t earlier_mask_{};
  sighandler_t earlier_on_child_;
  int signals_ = -1;  // Readable while one of `awaited_` is pending.
  int quit_signal_ = 0;
};

}  // namespace stallprof::diagnose
