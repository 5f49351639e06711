#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "analysis/views.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_files.h"
#include "fleet/queries/queries.h"

namespace stallprof::cli {
namespace {

absl::Status ParseMoment(const char* flag, const std::string& text,
                         std::optional<std::int64_t>& time) {
  if (text.empty()) return absl::OkStatus();
  const std::string upper = absl::AsciiStrToUpper(text);
  if (const auto age =
          fleet::ParseAge(upper == "NOW" ? "0s" : text.substr(text.starts_with('-') ? 1 : 0))) {
    time = std::max<std::int64_t>(fleet::UnixSeconds() - *age, 0);
  }
  for (const char* format : {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S",
                             "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%Ez", "@%s"}) {
    if (absl::Time moment;
        absl::ParseTime(format, upper, absl::LocalTimeZone(), &moment, nullptr)) {
      time = std::clamp<std::int64_t>(absl::ToUnixSeconds(moment), 0, 4'000'000'000);
    }
  }
  if (time) return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "{} {} is not a time.\nGive an age such as 90m, 12h or 7d, or a date such as 2026-03-01 or "
      "'2026-03-01 14:30'.",
      flag, text));
}

int PrintAnswer(const FleetOptions& options, const fleet::Scope& scope, analysis::Table table,
                std::size_t all_rows) {
  table.notes.insert(table.notes.end(), scope.notes().begin(), scope.notes().end());
  if (all_rows == 0) {
    table.notes.emplace_back(
        "The store has no samples of this time. Agents send theirs about once a minute.");
  }
  if (options.table.format != "text") {
    PrintForScripts(options.table.format, options.question,
                    {{"from", scope.from()}, {"until", scope.until()}}, table);
  } else {
    if (scope.until() > scope.from()) {
      std::cout << fmt::format("Sampled from {} to {}\n\n", fleet::TimeText(scope.from()),
                               fleet::TimeText(scope.until()));
    }
    table.columns[0].key = options.question == "top" ? options.by : "job";
    PrintTable(table, all_rows);
  }
  return FinishOutput(std::cout, "standard output");
}

}  // namespace

int Fleet(const FleetOptions& options) {
  fleet::FleetFilter filter = options.filter;
  absl::Status usage = ParseMoment("--from", options.from, filter.from);
  usage.Update(ParseMoment("--until", options.until, filter.until));
  if (filter.from && filter.until && *filter.until <= *filter.from) {
    usage.Update(
        absl::InvalidArgumentError("--until is not after --from.\nExchange the two times."));
  }
  if (!usage.ok()) return Fail(usage, kWrongUsage);
  const absl::StatusOr<fleet::Settings> settings =
      fleet::ReadSettings(options.store.settings_file, options.store.stores);
  if (!settings.ok()) return Fail(settings.status());
  const absl::StatusOr<std::unique_ptr<fleet::Store>> store =
      fleet::StoreAt(settings->stores[0], *settings);
  if (!store.ok()) return Fail(store.status());
  const absl::StatusOr<fleet::Scope> scope =
      fleet::Scope::Make(**store, settings->stores[0], filter);
  if (!scope.ok()) return Fail(scope.status());

  if (options.question == "profile") {
    return WriteNewProfile(options.directory, [&](profile::Database& database) {
      return WriteFleetProfile(*scope, database);
    });
  }
  if (options.question == "top") {
    auto top = fleet::TopTable(*scope, options.by, options.table.MostRows());
    return top.ok() ? PrintAnswer(options, *scope, std::move(top->first), top->second)
                    : Fail(top.status());
  }
  absl::StatusOr<analysis::Table> jobs = fleet::JobsTable(*scope);
  if (!jobs.ok()) return Fail(jobs.status());
  const std::size_t all_rows = jobs->rows.size();
  analysis::KeepTop(*jobs, options.table.MostRows().value_or(all_rows));
  return PrintAnswer(options, *scope, *std::move(jobs), all_rows);
}

}  // namespace stallprof::cli
