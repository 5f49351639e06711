#include "cli/parser.h"

#include "analysis/diff/scaling.h"
#include "analysis/views.h"
#include "cli/console.h"

namespace stallprof::cli {
namespace {

// Each use of the option takes one value, so that it cannot swallow the word after it.
CLI::Option* AddRepeated(CLI::App& command, const std::string& name, const std::string& type,
                         std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

CLI::Option* AddChoice(CLI::App& command, const std::string& name, std::string& value,
                       const std::vector<std::string>& choices, const std::string& help) {
  return command.add_option(name, value, help)
      ->type_name("")
      ->transform(CLI::IsMember(choices, CLI::ignore_case));
}

void AddTable(CLI::App& command, TableOptions& options) {
  AddChoice(command, "--format", options.format, {"text", "json", "csv"}, "(default: text)");
  command
      .add_option("--top", options.top, "Only the N largest rows (default: 40 as text, else all)")
      ->type_name("N")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
}

std::vector<std::string> ViewNames() {
  std::vector<std::string> names;
  for (const analysis::View& view : analysis::Views()) names.emplace_back(view.name);
  return names;
}

void AddFilters(CLI::App& command, SelectionOptions& options) {
  command
      .add_option("--event", options.filter.event,
                  "The event to show (default: the first, or for data, mem)")
      ->type_name("EVENT");
  analysis::Filter& filter = options.filter;
  for (CLI::Option* option : {
           AddRepeated(command, "--rank", "LIST", options.ranks, "These ranks, as in 0,4-7")
               ->delimiter(','),
           AddRepeated(command, "--thread", "TID|NAME", filter.threads, "This thread"),
           AddRepeated(command, "--host", "NAME", filter.hosts, "This host"),
           AddRepeated(command, "--function", "NAME", filter.functions,
                       "Samples in or under this function"),
           AddRepeated(command, "--data", "NAME", filter.data,
                       "Samples at accesses to this structure"),
           AddRepeated(command, "--region", "NAME", filter.regions,
                       "Samples in this region, or in one inside it"),
           command
               .add_option("--from", options.from, "From this time in the run, as in 2.5 or 300ms")
               ->type_name("TIME"),
           command.add_option("--until", options.until, "Up to this time")->type_name("TIME"),
       }) {
    option->group("Filters");
  }
}

void AddAreaFiles(CLI::App& command, SelectionOptions& options) {
  AddRepeated(command, "--areas", "FILE", options.area_files,
              "Areas of interest, in TOML, for the areas view");
}

// Makes areas the default view, and says so if another view will ignore them.
void AddAreasOfView(CLI::App& command, SelectionOptions& options, std::string& view) {
  AddAreaFiles(command, options);
  command.callback([&command, &options, &view] {
    if (options.area_files.empty()) return;
    if (command.count("--view") == 0) view = "areas";
    if (view != "areas") PrintMessage("only the areas view uses --areas.");
  });
}

void AddSelection(CLI::App& command, SelectionOptions& options) {
  command
      .add_option("PROFILE", options.profile,
                  "A run's directory or a profile.db (default: your newest run here)")
      ->type_name("");
  AddFilters(command, options);
}

void AddRunDirectory(CLI::App& command, std::filesystem::path& directory) {
  command
      .add_option("-o,--output", directory,
                  "A new or empty directory for the run (default: stallprof-PROGRAM-ID)")
      ->type_name("DIR");
}

CLI::App& AddRun(CLI::App& app, RunOptions& options) {
  CLI::App& run = *app.add_subcommand("run", "Run a program and profile it");
  run.footer(
      "The program and its arguments follow the options:\n"
      "  stallprof run [OPTIONS] [--] PROGRAM [ARG]...");
  AddRunDirectory(run, options.request.directory);
  AddRepeated(run, "-e,--event", "EVENT[@RATE]", options.request.measures.events,
              "Sample this, as in time@f1000, mem or PAPI_L1_DCM@32K (default: time, and where "
              "there are counters, cycles and mem)");
  AddRepeated(run, "-m,--metrics", "GROUP", options.request.measures.groups,
              "Count these metrics: flops, cache, topdown, all, none, a FILE.toml and more "
              "(default: basic)");
  run.add_flag_callback(
      "--no-heap", [&options] { options.request.track_heap = false; }, "Do not track heap blocks");
  run.add_option("--overhead", options.budget,
                 "The most CPU time to add; rates that are not given adapt to it (default: 1)")
      ->type_name("PERCENT");
  AddRepeated(run, "--count", "FUNCTION", options.request.counted,
              "Also count this function's calls exactly, for the calls view");
  run.add_flag("--trace", options.trace,
               "Also record each call of MPI, OpenMP and I/O with its time, for the waits view");
  run.add_option("--trace-limit", options.trace_limit_megabytes,
                 "Trace up to this many megabytes for each rank, before packing (default: 512)")
      ->type_name("MB")
      ->transform(CLI::Range(1, 1 << 24).description(""));
  run.add_flag("-q,--quiet", options.quiet, "Print no summary");
  return run;
}

CLI::App& AddSimulate(CLI::App& app, SimulateOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "simulate", "Count misses and floating-point operations exactly, in a simulated machine");
  command.footer(
      "The program and its arguments follow the options. It runs 20 to 100 times slower:\n"
      "  stallprof simulate [OPTIONS] [--] PROGRAM [ARG]...");
  simulate::Request& request = options.request;
  AddRunDirectory(command, request.directory);
  command.add_option("--machine", request.machine_file, "Its caches, in TOML (default: these)")
      ->type_name("FILE");
  AddRepeated(
      command, "--what-if", "RULE", request.what_ifs,
      "Also try a change: 'pad A by 64', 'align A to 64', 'transpose A', 'split A by x, y', "
      "'reorder A as x, y', 'interleave A and B', 'pack A' or 'cache L1 size=64KiB'");
  AddRepeated(command, "--probe", "RULE", request.probes,
              "Act on an event, as in 'on L1Miss for A in F do count'");
  AddRepeated(command, "--probe-library", "FILE", request.probe_libraries,
              "A shared library with handlers for 'do call NAME'");
  AddRepeated(command, "--function", "NAME", request.functions,
              "Count only in and under this function");
  AddRepeated(command, "--region", "NAME", request.regions, "Count only in this region");
  command.add_flag("-q,--quiet", options.quiet, "Print no progress and no summary");
  return command;
}

CLI::App& AddAttach(CLI::App& app, AttachOptions& options) {
  CLI::App& command = *app.add_subcommand("attach", "Profile a process that is already running");
  command.add_option("PID", options.request.pid, "The process")
      ->type_name("")
      ->required()
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  AddRunDirectory(command, options.request.directory);
  AddRepeated(command, "-e,--event", "EVENT[@RATE]", options.request.events,
              "Sample this, as in time@f1000 or page-faults (default: time)");
  command
      .add_option("--duration", options.duration,
                  "Stop after this long, as in 30 or 2m (default: at Ctrl-C or the process's exit)")
      ->type_name("TIME");
  command.add_flag("-q,--quiet", options.quiet, "Print no summary");
  return command;
}

CLI::App& AddReport(CLI::App& app, ReportOptions& options) {
  CLI::App& report = *app.add_subcommand("report", "Show a view of a profile");
  AddChoice(report, "--view", options.view, ViewNames(), "What to show (default: summary)");
  AddTable(report, options.table);
  report.add_flag("--compensate", options.compensates,
                  "Subtract the measured cost of tracing, in the views of a trace");
  report.add_flag("--follow", options.follows, "Show it again as the run grows, until that ends");
  AddSelection(report, options.selection);
  AddAreasOfView(report, options.selection, options.view);
  return report;
}

CLI::App& AddAreas(CLI::App& app, AreasOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "areas", "Write a file of areas to start from, for the call tree under --function");
  command.add_option("-o,--output", options.output, "(default: standard output)")
      ->type_name("FILE");
  command.add_option("--depth", options.depth, "Down to this many calls (default: 2)")
      ->type_name("N")
      ->check(CLI::Range(0, 1000).description(""));
  AddSelection(command, options.selection);
  return command;
}

CLI::App& AddView(CLI::App& app, ViewOptions& options) {
  CLI::App& command =
      *app.add_subcommand("view", "Write a profile as one HTML file, for a browser");
  command
      .add_option("PROFILE", options.profiles,
                  "A run's directory or a profile.db (default: your newest run here); several are "
                  "compared")
      ->type_name("");
  command.add_option("-o,--output", options.output, "(default: the run's name, with .html)")
      ->type_name("FILE.html");
  command.add_flag_callback(
      "--no-source", [&options] { options.has_source = false; }, "Leave the source text out");
  AddAreaFiles(command, options.selection);
  AddFilters(command, options.selection);
  return command;
}

CLI::App& AddDiff(CLI::App& app, DiffOptions& options) {
  CLI::App& command = *app.add_subcommand("diff", "Compare two profiles");
  command.add_option("BEFORE", options.before, "A run's directory or a profile.db")
      ->type_name("")
      ->required();
  command.add_option("AFTER", options.after, "Another")->type_name("")->required();
  std::vector<std::string> views = ViewNames();
  views.emplace_back(analysis::kScalingView);
  AddChoice(command, "--view", options.view, views, "What to compare (default: functions)");
  AddTable(command, options.table);
  command.add_flag("--per-rank", options.is_per_rank,
                   "Divide each run's figures by its ranks, if the problem grew with them");
  command
      .add_option("--fail-above", options.fail_above,
                  "Exit with 3 if the total or a marked row grew by more than this")
      ->type_name("PERCENT");
  AddAreasOfView(command, options.selection, options.view);
  AddFilters(command, options.selection);
  return command;
}

CLI::App& AddMerge(CLI::App& app, MergeOptions& options) {
  CLI::App& command =
      *app.add_subcommand("merge", "Join runs that measured different events, or average repeats");
  command
      .add_option("PROFILE", options.profiles,
                  "Runs of one program, each a directory or a profile.db")
      ->type_name("")
      ->required();
  command.add_option("-o,--output", options.directory, "A new or empty directory for the profile")
      ->type_name("DIR")
      ->required();
  command.add_flag("--mean", options.is_mean, "Average the runs, and keep their spread for diff");
  return command;
}

void AddStore(CLI::App& command, StoreOptions& options, bool takes_several) {
  CLI::Option* store =
      AddRepeated(command, "--store", "DIR|URL", options.stores,
                  "A directory, or ClickHouse as in http://HOST:8123 (default: that of "
                  "the settings, or /var/lib/stallprof)");
  if (!takes_several) store->expected(1)->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  command
      .add_option("--config", options.settings_file,
                  "The settings (default: /etc/stallprof/agent.toml)")
      ->type_name("FILE");
}

CLI::App& AddAgent(CLI::App& app, AgentOptions& options) {
  CLI::App& command = *app.add_subcommand("agent", "Sample this whole node, always, for `fleet`");
  AddStore(command, options.store, /*takes_several=*/true);
  const CLI::Validator is_named(
      [](const std::string& text) { return text.empty() ? "it is empty" : ""; }, "");
  CLI::Option* user = command.add_option("--user", options.user, "Only this user's processes")
                          ->type_name("NAME|UID")
                          ->check(is_named);
  command.add_option("--cgroup", options.cgroup, "Only those in this cgroup")
      ->type_name("PATH")
      ->check(is_named)
      ->excludes(user);
  command
      .add_option("--duration", options.duration,
                  "Stop after this long (default: at Ctrl-C or SIGTERM)")
      ->type_name("TIME");
  return command;
}

CLI::App& AddFleet(CLI::App& app, FleetOptions& options) {
  CLI::App& command = *app.add_subcommand("fleet", "Ask what the agents have seen");
  command.require_subcommand(1);
  AddStore(command, options.store, /*takes_several=*/false);
  CLI::App& top = *command.add_subcommand("top", "Where the CPU time went");
  CLI::App& jobs = *command.add_subcommand("jobs", "How well each job ran");
  CLI::App& profile = *command.add_subcommand("profile", "Make an ordinary profile of a selection");
  AddChoice(top, "--by", options.by, {"function", "binary", "job", "user", "host"},
            "(default: function)");
  profile.add_option("-o,--output", options.directory, "A new or empty directory for the profile")
      ->type_name("DIR")
      ->required();
  for (CLI::App* question : {&top, &jobs, &profile}) {
    question->callback([question, &options] { options.question = question->get_name(); });
    AddStore(*question, options.store, /*takes_several=*/false);
    if (question != &profile) AddTable(*question, options.table);
    fleet::FleetFilter& filter = options.filter;
    std::vector filters = {
        AddRepeated(*question, "--job", "ID", filter.jobs, "This job"),
        AddRepeated(*question, "--user", "NAME", filter.users, "This user"),
        AddRepeated(*question, "--binary", "NAME", filter.binaries, "This program"),
        AddRepeated(*question, "--host", "NAME", filter.hosts, "This host"),
        question
            ->add_option("--from", options.from,
                         "An age such as 12h or 7d, or a date (default: a day before the end)")
            ->type_name("TIME"),
        question->add_option("--until", options.until, "Likewise (default: the newest samples)")
            ->type_name("TIME")};
    if (question != &jobs) {
      filters.push_back(AddRepeated(*question, "--function", "NAME", filter.functions,
                                    "Samples in or under this function"));
    }
    for (CLI::Option* option : filters) option->group("Filters");
  }
  return command;
}

CLI::App& AddEvents(CLI::App& app, EventsOptions& options) {
  CLI::App& command = *app.add_subcommand("events", "List what can be sampled and counted here");
  command
      .add_option("PATTERN", options.patterns,
                  "A name, a glob, a part of a name, or a kind such as native; several are also "
                  "tried together on the counters")
      ->type_name("");
  command.add_option("--cpu", options.cpu, "Answer for another CPU, such as skylake-sp or zen4")
      ->type_name("MODEL");
  AddChoice(command, "--format", options.format, {"text", "json", "csv"}, "(default: text)");
  return command;
}

CLI::App& AddDoctor(CLI::App& app, DoctorOptions& options) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Explain what this machine allows, and how to get more");
  command.add_flag("--self-test", options.self_test,
                   "Check sampling, addresses and counts against known kernels");
  AddChoice(command, "--format", options.format, {"text", "json", "csv"}, "(default: text)");
  return command;
}

CLI::App& AddCalibrate(CLI::App& app, CalibrateOptions& options) {
  CLI::App& command =
      *app.add_subcommand("calibrate", "Measure overhead against sampling rate, and choose a rate");
  command.footer(
      "It uses built-in kernels, or runs your program many times:\n"
      "  stallprof calibrate [OPTIONS] [-- PROGRAM [ARG]...]");
  AddRepeated(command, "-e,--event", "EVENT", options.events,
              "Measure this (default: time, page-faults, and where there are counters, cycles, mem "
              "and cache misses)");
  command
      .add_option("--overhead", options.overhead, "The overhead to find a rate for (default: 1)")
      ->type_name("PERCENT");
  command
      .add_option("--duration", options.duration,
                  "About how long to take, as in 30s or 5m (default: 90s, or five rounds of a "
                  "longer program)")
      ->type_name("TIME");
  CLI::Option* together =
      command.add_flag("--together", options.together,
                       "Run copies of the program at once even if it writes files: more precise");
  command.add_flag("--serial", options.serial, "Never run copies of the program at once")
      ->excludes(together);
  AddChoice(command, "--format", options.format, {"text", "json", "csv"}, "(default: text)");
  return command;
}

CLI::App& AddExport(CLI::App& app, ExportOptions& options) {
  CLI::App& command = *app.add_subcommand("export", "Write a profile for another tool");
  AddChoice(command, "--to", options.target, {"folded", "pprof", "perfetto", "otf2"}, "The format")
      ->required();
  command
      .add_option("-o,--output", options.output,
                  "(default: standard output; for OTF2, a new directory named after the run)")
      ->type_name("FILE");
  AddSelection(command, options.selection);
  return command;
}

CLI::App& AddImport(CLI::App& app, collect::perf_data::ImportRequest& request) {
  CLI::App& command = *app.add_subcommand("import", "Make a run from a perf.data file");
  command.add_option("FILE", request.input, "What `perf record` wrote, or - for standard input")
      ->type_name("")
      ->required();
  AddRunDirectory(command, request.directory);
  return command;
}

}  // namespace

// The commands, in the order of the help.
Parser::Parser() {
  app.set_version_flag("--version", "stallprof " STALLPROF_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  Add(AddRun, options_.run, Run);
  Add(AddAttach, options_.attach, Attach);
  Add(AddReport, options_.report, Report);
  Add(AddAreas, options_.areas, Areas);
  Add(AddView, options_.view, View);
  Add(AddDiff, options_.diff, Diff);
  Add(AddMerge, options_.merge, Merge);
  Add(AddExport, options_.exporting, Export);
  Add(AddImport, options_.importing, Import);
  Add(AddSimulate, options_.simulate, Simulate);
  Add(AddEvents, options_.events, Events);
  Add(AddDoctor, options_.doctor, Doctor);
  Add(AddCalibrate, options_.calibrate, Calibrate);
  Add(AddAgent, options_.agent, Agent);
  Add(AddFleet, options_.fleet, Fleet);
}

}  // namespace stallprof::cli
