// Turns recorded frames into the catalog's functions, locations and call paths. An address is
// looked up once, however many processes ran it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "binary/binary.h"
#include "profile/frame_roles.h"
#include "profile/model.h"
#include "profile/module_table.h"

namespace stallprof::profile {

struct CodeFrame {
  binary::SourceFrame source;
  FrameRole role;
  Id location = kNoId;  // Set once a sample has used it.
};

class LoopTable;

class CodeTable {
 public:
  struct Step {
    Id path;
    FrameRole role;  // Of the function that holds the code.
  };

  CodeTable(Catalog& catalog, ModuleTable& modules);
  ~CodeTable();

  LoopTable& loops() { return *loops_; }
  ModuleTable& modules() { return modules_; }

  // Null if the file is not the one that ran.
  binary::Binary* BinaryOf(Id module);

  // Innermost first, and never empty.
  std::vector<CodeFrame>& FramesAt(CodeAddress at);

  // With a path for each inlined call at `at`.
  Step Extend(Id parent, CodeAddress at);

  void CountSamples(Id path, std::int64_t samples);
  // Those at the end may be missing.
  const std::vector<std::int64_t>& samples_by_path() const { return samples_by_path_; }

  Id AddLocation(CodeAddress at, CodeFrame& frame);
  Id AddFile(const std::string& path);

 private:
  Catalog& catalog_;
  ModuleTable& modules_;
  std::unique_ptr<LoopTable> loops_;
  std::vector<binary::Binary*> binaries_;  // By module; null until it is needed.
  absl::flat_hash_map<std::string, Id> file_ids_;
  absl::flat_hash_map<std::tuple<Id, std::string, Id>, Id> function_ids_;
  absl::flat_hash_map<std::pair<Id, CodeAddress>, Step> steps_;
  absl::node_hash_map<CodeAddress, std::vector<CodeFrame>> frames_;
  std::vector<std::int64_t> samples_by_path_;
};

}  // namespace stallprof::profile
