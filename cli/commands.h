// The subcommands, once their arguments are parsed. Each returns the exit code.
#pragma once

#include <optional>
#include <string>

#include "cli/selection_options.h"
#include "collect/attach/attach.h"
#include "collect/launcher.h"
#include "collect/perf_data/importer.h"
#include "fleet/queries/scope.h"
#include "simulate/plan.h"

namespace stallprof::cli {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;
constexpr int kRegression = 3;
// As for env(1), so that `run` can be told from its program.
constexpr int kRunFailure = 125;
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

struct RunOptions {
  collect::LaunchRequest request;
  std::optional<std::string> budget;
  bool trace = false;
  std::optional<int> trace_limit_megabytes;  // It implies a trace.
  bool quiet = false;
};

// Returns only if the program could not be started.
int Run(const RunOptions& options);

// Prints it, and returns the exit code.
int FailToLaunch(const absl::Status& status);
// Ends this process as the program did.
[[noreturn]] void EndRun(const collect::LaunchResult& result, bool summarises);

struct SimulateOptions {
  simulate::Request request;
  bool quiet = false;
};

int Simulate(const SimulateOptions& options);

// On standard error.
void PrintFirstScreen(const std::string& directory);

struct AttachOptions {
  collect::attach::AttachRequest request;
  std::optional<std::string> duration;
  bool quiet = false;
};

int Attach(const AttachOptions& options);

struct TableOptions {
  std::string format = "text";
  std::optional<std::size_t> top;

  std::optional<std::size_t> MostRows() const {
    constexpr std::size_t kTextRows = 40;
    return !top && format == "text" ? kTextRows : top;
  }
};

struct ReportOptions {
  SelectionOptions selection;
  std::string view = "summary";
  TableOptions table;
  bool compensates = false;
  bool follows = false;
};

struct AreasOptions {
  SelectionOptions selection;
  std::string output;
  int depth = 2;
};

int Areas(const AreasOptions& options);

int Report(const ReportOptions& options);

struct ViewOptions {
  std::vector<std::string> profiles;
  SelectionOptions selection;  // For its filters.
  std::string output;
  bool has_source = true;
};

int View(const ViewOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  SelectionOptions selection;  // For its filters.
  std::string view = "functions";
  TableOptions table;
  bool is_per_rank = false;
  std::optional<std::string> fail_above;
};

int Diff(const DiffOptions& options);

struct MergeOptions {
  std::vector<std::string> profiles;
  std::string directory;
  bool is_mean = false;
};

int Merge(const MergeOptions& options);

struct StoreOptions {
  std::vector<std::string> stores;
  std::string settings_file;
};

struct AgentOptions {
  StoreOptions store;
  std::string user;
  std::string cgroup;
  std::optional<std::string> duration;
};

int Agent(const AgentOptions& options);

struct FleetOptions {
  std::string question;  // top, jobs or profile.
  StoreOptions store;
  fleet::FleetFilter filter;
  std::string from;  // As typed; they complete `filter`.
  std::string until;
  std::string by = "function";
  TableOptions table;
  std::string directory;
};

int Fleet(const FleetOptions& options);

struct EventsOptions {
  std::vector<std::string> patterns;
  std::string cpu;
  std::string format = "text";
};

int Events(const EventsOptions& options);

struct DoctorOptions {
  bool self_test = false;
  std::string format = "text";
};

int Doctor(const DoctorOptions& options);

struct CalibrateOptions {
  std::vector<std::string> command;
  std::vector<std::string> events;
  std::string overhead = "1";
  std::optional<std::string> duration;
  bool together = false;
  bool serial = false;
  std::string format = "text";
};

int Calibrate(const CalibrateOptions& options);

struct ExportOptions {
  SelectionOptions selection;
  std::string target;
  std::string output;
};

int Export(const ExportOptions& options);

int Import(const collect::perf_data::ImportRequest& request);

}  // namespace stallprof::cli
