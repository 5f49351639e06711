// The diagnosis of a run: what holds it up, where and when, and what to do about it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/selection.h"
#include "analysis/table.h"

namespace stallprof::analysis {

// With fewer, a profile is too noisy to go by.
constexpr std::int64_t kFewSamples = 50;

struct CodePlace {
  std::string text;  // As in "smvp, loop at quake.c:1262".
  profile::Id function = profile::kNoId;
  profile::Id file = profile::kNoId;
  std::int64_t line = 0;
};

struct Advice {
  const char* hypothesis;  // What the program is bound by.
  const char* finding;     // A few words that scripts can rely on.
  CodePlace place;
  // The most that a fix could save, as a part of the working threads' time.
  double share = 0;
  std::string evidence;  // These two are sentences.
  std::string action;
  const char* view;  // That says more.
  profile::Id bucket = profile::kNoId;
  std::string command;  // That would gather what decides it.
  // It may be just the program's work, so it gives way to a fault of a like size.
  bool is_hint = false;
  // The part of a sample's weight that is its; not set if it does not rest on samples.
  std::function<double(const profile::Sample&)> part_of;

  std::string who;   // These two are empty if it is no more true of one thread or time than of
  std::string when;  // another.
  std::optional<std::pair<double, double>> span;  // The first and the last second of `when`.
};

struct Diagnosis {
  std::vector<Advice> findings;  // The largest first.
  std::vector<std::string> notes;
};

// A thorough search also looks through the run's phases one by one.
Diagnosis Diagnose(const Selection& selection, bool is_thorough);

// Its evidence, with who and when, and its action.
std::string SentencesOf(const Advice& advice);

Table AdviceView(const Selection& selection);

}  // namespace stallprof::analysis
