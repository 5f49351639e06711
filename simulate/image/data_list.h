// One image's buckets: what they are called, how much they hold, and which of the rules' names they
// answer to.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <string>

#include "binary/data/module_data.h"
#include "simulate/board.h"
#include "simulate/image/callers.h"
#include "simulate/image/code.h"

namespace stallprof::simulate {

struct Data {
  recording::DataRecord record{};
  std::string text;
  std::string file;
  std::string label;  // For messages and handlers.
  NameSet names = 0;
  const binary::Type* type = nullptr;  // Of the variable, or of what a block's pointer points to.
  std::uint64_t live_bytes = 0;
  std::uint64_t live_blocks = 0;
  absl::btree_map<Callers::Id, std::uint64_t> bytes_by_caller;  // Of a site.
  bool is_changed = true;                                       // Since it was recorded.
};

class DataList {
 public:
  using Id = std::uint32_t;
  enum Fixed : Id { kUnknown = 1, kAllocator, kStack, kThreadStorage };

  DataList(const Plan& plan, Board& board, Code& code, const Callers& callers);

  Data& operator[](Id id) { return data_[id]; }
  std::deque<Data>& all() { return data_; }

  // `callee` is what the innermost call led to. It may have left by a tail call to the allocator.
  Id ForSite(Callers::Id caller, bool is_mapping, std::uint64_t bytes, Frame callee = 0);
  // `place` is where it was met, and `user` the code that met it.
  Id ForVariable(const binary::Variable& symbol, const binary::SourceVariable& source, Frame place,
                 Frame user, bool is_thread_local);
  Id ForLocal(const binary::SourceVariable& source, Frame call);
  Id ForText(recording::DataRecord::Kind kind, const std::string& text);

 private:
  // Null if it is known already.
  Data* Intern(const std::string& identity, recording::DataRecord::Kind kind, Id& id);
  void Call(Data& data, const std::vector<std::string>& names);
  Id NewSite(Callers::Id caller, bool is_mapping, std::uint64_t bytes, Frame callee);

  const Plan& plan_;
  Board& board_;
  Code& code_;
  const Callers& callers_;
  std::deque<Data> data_;
  absl::flat_hash_map<std::string, Id> ids_;
  absl::flat_hash_map<std::pair<Callers::Id, bool>, Id> sites_;
};

}  // namespace stallprof::simulate
