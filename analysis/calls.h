// The timed calls that pass a selection's filters on ranks, hosts, threads and functions.
#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <string>
#include <vector>

#include "analysis/selection.h"
#include "profile/call_rows.h"

namespace stallprof::analysis {

// Where a thread's wall time went, in nanoseconds by CallKind. Nested calls are left out.
class TimeByKind {
 public:
  std::int64_t& operator[](recording::CallKind kind) { return ns_[static_cast<std::size_t>(kind)]; }
  std::int64_t operator[](recording::CallKind kind) const {
    return ns_[static_cast<std::size_t>(kind)];
  }
  std::int64_t Sum(absl::FunctionRef<bool(recording::CallKind)> counts) const;

 private:
  std::array<std::int64_t, recording::kCallKindNames.size()> ns_{};
};

// If the profile is damaged it is empty or stops early, and the selection's status says so.
class Calls {
 public:
  explicit Calls(const Selection& selection);

  const profile::CallLists& lists() const { return lists_; }
  // False for an old profile, an import, an attached process and a static program.
  bool AreTimed() const;
  void ForEach(
      absl::FunctionRef<void(const profile::CallRow&, const profile::CallSite&)> visit) const;
  // Of every thread, whatever the filters.
  std::vector<TimeByKind> ByThread() const;

  // On the filters that totals of calls cannot follow.
  std::vector<std::string> Notes() const;

 private:
  const Selection& selection_;
  profile::CallLists lists_;
};

// The libraries of C, C++ and Fortran, and what is inlined from their headers.
bool IsRuntime(const profile::Catalog& catalog, const profile::Location& location);

// By path: whether it, or a caller, passes the test.
std::vector<bool> PathsUnder(const profile::Catalog& catalog,
                             absl::FunctionRef<bool(const profile::Location&)> test);

// From the program's own call outwards, so that all the ways from one `printf` to the kernel are
// one.
profile::Id OwnPart(const profile::Catalog& catalog, profile::Id path);

// As in "exchange (halo.c:40) < step (main.c:12) < main (main.c:80)", without the start-up code.
std::string PathText(const profile::Catalog& catalog, profile::Id path);

}  // namespace stallprof::analysis
