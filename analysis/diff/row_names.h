// Names the rows of one run's view so that the same thing has the same key in another run.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/diff/compared_views.h"
#include "profile/model.h"

namespace stallprof::analysis {

struct RowName {
  std::string shown;
  std::string key;
  std::string loose_key;  // Without files, lines and modules, which a rebuild may change.
};

class RowNames {
 public:
  // Modules get the names that they have in `reference`.
  RowNames(const ComparedView& view, const profile::Catalog& own,
           const profile::Catalog& reference);

  RowName Of(const Table& table, const std::vector<Cell>& row) const;
  bool is_rebuilt() const { return is_rebuilt_; }

 private:
  std::string Text(const Table& table, const std::vector<Cell>& row, const std::string& key) const;
  std::int64_t LineInFunction(const std::string& function, std::int64_t line) const;

  const ComparedView& view_;
  bool is_rebuilt_;
  std::map<std::string, std::string> new_names_;                // Of modules and main threads.
  std::vector<std::pair<std::string, std::string>> new_parts_;  // Of names made from those.
  std::map<std::string, std::set<std::int64_t>> first_lines_;   // Of functions.
};

}  // namespace stallprof::analysis
