// One run of the user's program alone, and how its copies may safely run.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "diagnose/calibrate/co_run.h"

namespace stallprof::diagnose {

struct Trial {
  double wall_seconds = 0;
  double cpu_seconds = 0;
  double peak_bytes = 0;
  // To anything but its standard output and error. Nothing if the kernel does not say.
  std::optional<double> written_bytes;
};

// `alone` has one command. Errors are those of RunTogether.
absl::StatusOr<Trial> TryAlone(CoRun alone, Workbench& workbench,
                               absl::FunctionRef<void()> on_wait);

// What is free, or the limit of this process's control groups if that is less.
double AvailableBytes(const std::filesystem::path& root = "/");

enum class Company { kIfSafe, kTogether, kSerial };

// The least that a co-run needs: two plain copies and a profiled one.
constexpr std::size_t kFewestCopies = 3;
constexpr std::size_t kMostCopies = 16;

struct Arrangement {
  std::size_t copies_at_once;  // At most. 1, or from kFewestCopies up.
  std::string why_serial;      // A clause, unless the user asked for that.
};

Arrangement Arrange(const Trial& trial, Company company, double available_bytes);

}  // namespace stallprof::diagnose
