// Finds the loops around sampled code, and at the end puts them in the catalog.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "binary/code/function_loops.h"
#include "profile/code_table.h"
#include "profile/model.h"
#include "profile/stride_table.h"

namespace stallprof::profile {

class LoopTable {
 public:
  LoopTable(Catalog& catalog, CodeTable& code) : catalog_(catalog), code_(code) {}

  StrideTable& strides() { return strides_; }

  // Before the catalog's locations are written.
  void Finish();

 private:
  struct Nest {
    Id module;
    const binary::FunctionLoops& function;
    const binary::FunctionCode& code = function.code();
    const binary::ControlFlow& flow = function.flow();
  };

  struct Statement {
    CodeAddress at;
    std::size_t depth;  // Of its function among the inlined calls at `at`, from the outermost.
  };

  std::vector<bool> WorthDecoding() const;
  std::vector<std::pair<Id, CodeAddress>> LocationsToDecode();
  static std::vector<CodeAddress> SomeAddresses(const Nest& nest, std::size_t loop);
  Statement FindStatement(const Nest& nest, std::size_t loop, const std::vector<CodeAddress>& some);
  const binary::SourceFrame* SourceIn(const Statement& statement, CodeAddress at);
  Id AddLoop(const Nest& nest, std::size_t loop);
  void AddAccesses(const Nest& nest, std::size_t loop, Id id);

  Catalog& catalog_;
  CodeTable& code_;
  absl::flat_hash_map<const binary::ControlFlow::Loop*, Id> ids_;
  std::vector<Statement> statements_;  // By loop id.
  StrideTable strides_;
};

}  // namespace stallprof::profile
