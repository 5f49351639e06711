// The rules of the search. Each tests one hypothesis against the facts, and adds what it finds.
// docs/advice.md lists them with their thresholds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/advice/advice.h"
#include "analysis/amounts.h"
#include "analysis/calls.h"
#include "analysis/parallel.h"

namespace stallprof::analysis {

// Less is not worth a change to the program.
constexpr double kNotableShare = 0.10;
constexpr double kNotableSeconds = 0.1;

struct Facts {
  explicit Facts(const Selection& chosen);
  // For a part of the same run, which waits on the same paths.
  Facts(const Selection& part, const Facts& whole);

  const profile::Catalog& catalog() const { return selection.catalog(); }
  // Whether the samples are of time or cycles, and enough.
  bool HasTime() const;
  // Whether a share of the samples is surely above `least`.
  bool Exceeds(double share, double least) const { return share - selection.Error(share) >= least; }
  // A command of stallprof for the same program.
  std::string Command(const std::string& words) const;

  const Selection& selection;
  const Calls calls;
  const std::optional<ParallelFigures> parallel;
  // By path: in a call that waits for another rank or thread, where the code and data are not the
  // program's own.
  const std::vector<bool> is_waiting;
  const Selection own;   // Without those.
  double life = 0;       // Of the threads that work, in seconds.
  double cpu_share = 1;  // Of that.
};

// Samples on some call paths, by the place in the program's own code that leads there.
struct OwnCost {
  double share = 0;
  profile::Id path = profile::kNoId;  // The costliest such place.
  double path_share = 0;
  std::string callee;  // What that place calls most.
};

OwnCost CostOf(const Facts& facts, const std::vector<bool>& paths);
std::function<double(const profile::Sample&)> SamplesOn(std::vector<bool> paths);

std::string_view ModuleNameOf(const profile::Catalog& catalog, const profile::Location& location);
CodePlace PlaceOfPath(const profile::Catalog& catalog, profile::Id path);
CodePlace PlaceOfLoop(const profile::Catalog& catalog, profile::Id loop);
std::string Brief(const std::string& name);
std::string DataName(const profile::Bucket& bucket);

using Findings = std::vector<Advice>;

// These rest on samples alone, so they hold for any span of time.
void FindStalls(const Facts& facts, Findings& findings);
void FindAllocation(const Facts& facts, Findings& findings);
void FindKernelTime(const Facts& facts, Findings& findings);
void FindSlowLoops(const Facts& facts, Findings& findings);
void FindLibraryTime(const Facts& facts, Findings& findings);

void FindFalseSharing(const Facts& facts, Findings& findings);
void FindMispredictions(const Facts& facts, Findings& findings);
void FindFileTime(const Facts& facts, Findings& findings);
void FindBlocking(const Facts& facts, Findings& findings);
void FindOpenMpWaits(const Facts& facts, Findings& findings);
void FindMpiTime(const Facts& facts, Findings& findings);
// It takes the place of the findings that the leak explains.
void FindLeak(const Facts& facts, Findings& findings);

}  // namespace stallprof::analysis
