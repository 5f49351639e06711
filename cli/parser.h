// The definitions of the commands and their options.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <map>

#include "cli/commands.h"

namespace stallprof::cli {

// What the parser fills in.
struct AllOptions {
  RunOptions run;
  AttachOptions attach;
  ReportOptions report;
  AreasOptions areas;
  ViewOptions view;
  DiffOptions diff;
  MergeOptions merge;
  ExportOptions exporting;
  collect::perf_data::ImportRequest importing;
  SimulateOptions simulate;
  EventsOptions events;
  DoctorOptions doctor;
  CalibrateOptions calibrate;
  AgentOptions agent;
  FleetOptions fleet;
};

class Parser {
 public:
  Parser();

  // Where the program that follows this command's options goes, if one may.
  std::vector<std::string>* ProgramOf(const std::string& command) {
    if (command == "run") return &options_.run.request.command;
    if (command == "simulate") return &options_.simulate.request.command;
    return command == "calibrate" ? &options_.calibrate.command : nullptr;
  }

  int RunChosen() const { return actions_.at(app.get_subcommands()[0])(); }

  CLI::App app{"Finds the code and the data structures that a program stalls on.", "stallprof"};

 private:
  template <typename Options, typename Action>
  void Add(CLI::App& (*define)(CLI::App&, Options&), Options& options, Action* action) {
    actions_[&define(app, options)] = [&options, action] { return action(options); };
  }

  AllOptions options_;
  std::map<const CLI::App*, std::function<int()>> actions_;
};

}  // namespace stallprof::cli
