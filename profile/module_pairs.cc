#include "profile/module_pairs.h"

#include <deque>
#include <map>
#include <set>

namespace stallprof::profile {
namespace {

std::set<std::string> ProgramPaths(const Catalog& catalog) {
  std::set<std::string> paths;
  for (const Process& process : catalog.processes) paths.insert(process.program);
  return paths;
}

}  // namespace

ModulePairs PairModules(const Catalog& own, const Catalog& other) {
  ModulePairs pairs{std::vector(own.modules.size(), kNoId)};
  std::vector<bool> is_taken(other.modules.size());
  const auto pair_by = [&](auto key_of) {
    std::map<std::string, std::deque<Id>> waiting;
    for (Id id = 0; id < other.modules.size(); ++id) {
      if (!is_taken[id]) waiting[key_of(other.modules[id])].push_back(id);
    }
    waiting.erase("");
    for (Id id = 0; id < own.modules.size(); ++id) {
      std::deque<Id>& alike = waiting[key_of(own.modules[id])];
      if (pairs.partners[id] != kNoId || alike.empty()) continue;
      pairs.partners[id] = alike.front();
      is_taken[alike.front()] = true;
      pairs.is_rebuilt |= own.modules[id].build_id != other.modules[alike.front()].build_id;
      alike.pop_front();
    }
  };
  std::set<std::string> programs = ProgramPaths(own);
  programs.merge(ProgramPaths(other));
  pair_by([](const Module& module) { return module.build_id; });
  pair_by([](const Module& module) { return module.name; });
  pair_by([&](const Module& module) { return programs.contains(module.path) ? "program" : ""; });
  return pairs;
}

}  // namespace stallprof::profile
