#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "diagnose/check_table.h"
#include "diagnose/self_test.h"

namespace stallprof::cli {
namespace {

using diagnose::Verdict;

void PrintChecks(const char* view, const analysis::Table& table, const std::string& format) {
  PrintForScripts(format, view, {{"cpu", events::ThisMachine().Identify().id}}, table);
}

int SelfTest(const std::string& format) {
  const absl::StatusOr<std::vector<Verdict>> verdicts =
      diagnose::RunSelfTest([&format](const Verdict& verdict) {
        if (format != "text") return;
        diagnose::WriteVerdict(verdict, TerminalOf(STDOUT_FILENO), std::cout);
        std::cout.flush();
      });
  if (!verdicts.ok()) {
    return Fail(verdicts.status());
  }
  if (format != "text") PrintChecks("self-test", diagnose::VerdictTable(*verdicts), format);
  const int written = FinishOutput(std::cout, "standard output");
  const auto failures = std::ranges::count(*verdicts, Verdict::Result::kFail, &Verdict::result);
  if (failures == 0) return written;
  PrintMessage(
      "the self-test failed, so do not trust those measurements here.\nSee `stallprof doctor`, and "
      "include both outputs in a bug report.");
  return kFailure;
}

}  // namespace

int Doctor(const DoctorOptions& options) {
  if (options.self_test) return SelfTest(options.format);
  const std::vector<diagnose::Check> checks = diagnose::Judge(diagnose::GatherFacts());
  if (options.format == "text") {
    for (const diagnose::Check& check : checks) {
      if (&check == &checks.back()) std::cout << '\n';
      diagnose::WriteCheck(check, TerminalOf(STDOUT_FILENO), std::cout);
    }
  } else {
    PrintChecks("doctor", diagnose::CheckTable(checks), options.format);
  }
  return FinishOutput(std::cout, "standard output");
}

}  // namespace stallprof::cli
