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

enum class Errors { kDropped, kShown };

// Runs it with no input. DeadlineExceeded if it had to be killed;
// any other error is the C library's word for why it did not start.
absl::StatusOr<Output> OutputOf(std::vector<std::string> command, std::chrono::seconds patience,
                                Errors errors = Errors::kDropped);

}  // namespace stallprof::os
