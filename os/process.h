// Starting other programs.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <string>
#include <vector>

namespace stallprof::os {

// As exec takes them: pointers into `words`, and a null.
std::vector<char*> ArgumentArray(std::vector<std::string>& words);

struct Output {
  std::string text;
  int wait_status = 0;  // It stays so where SIGCHLD is ignored.
};

// Runs it with no input, and drops its standard error. DeadlineExceeded if it had to be killed;
// any other error is the C library's word for why it did not start.
absl::StatusOr<Output> OutputOf(std::vector<std::string> command, std::chrono::seconds patience);

}  // namespace stallprof::os
