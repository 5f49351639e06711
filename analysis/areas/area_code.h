// Finds the code that an area's entries name, and says which entries name none.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/areas/area.h"
#include "analysis/source_text.h"
#include "profile/model.h"

namespace stallprof::analysis {

// Whole, or as a glob, in any letter case. The directories in front may be left out.
bool IsPathLike(const std::string& pattern, const std::string& path);

class AreaCode {
 public:
  explicit AreaCode(const profile::Catalog& catalog);

  // By location. It adds a note for each entry that has gone stale.
  std::vector<bool> Find(const Area& area, std::vector<std::string>& notes);

 private:
  struct Lines {
    std::string name;
    profile::Id file;
    std::int64_t first;
    std::int64_t last;
    profile::Id function = profile::kNoId;  // If they count only in that one.
  };

  // Each marks locations, and gives what is wrong with the entry, if anything is.
  std::string MarkFunction(const Area::Entry& entry, std::vector<bool>& marks);
  std::string MarkFile(const Area::Entry& entry, std::vector<bool>& marks);
  std::string MarkLines(const Area::Entry& entry, std::vector<bool>& marks);
  std::string MarkTag(const Area::Entry& entry, std::vector<bool>& marks);

  void Mark(const Lines& lines, std::vector<bool>& marks) const;
  const SourceText* SourceOf(profile::Id file);
  const std::vector<Lines>& EntryPoints();
  const std::vector<Lines>& Tags();
  const std::vector<std::string>& Symbols();

  const profile::Catalog& catalog_;
  std::map<profile::Id, std::optional<SourceText>> sources_;
  std::optional<std::vector<Lines>> entry_points_;
  std::optional<std::vector<Lines>> tags_;
  std::optional<std::vector<std::string>> symbols_;  // Of the binaries that are still there.
};

}  // namespace stallprof::analysis
