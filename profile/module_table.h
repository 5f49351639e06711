// The binaries of a run. Each is opened once, however many processes ran it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "binary/binary.h"
#include "binary/code/function_loops.h"
#include "profile/model.h"
#include "profile/process_log.h"
#include "profile/workers.h"

namespace stallprof::profile {

// The addresses of frames that stand for no code. Generated code is not told apart by address.
enum Marker : std::uint64_t {
  kNoFile,
  kOmitted,
  kTruncated,
  kKernelCode,
  kSamplerCode,
  kSamplerCall,  // It is left out of call paths.
};

// A frame whose module is numbered for the whole run; kNoId for code in no file.
struct CodeAddress {
  Id module;
  std::uint64_t address;

  bool operator==(const CodeAddress&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CodeAddress& at) {
    return Hash::combine(std::move(hash), at.module, at.address);
  }
};

// One image's modules.
class ModuleMap {
 public:
  struct Loaded {
    Id module;
    recording::ModuleRecord record;
  };

  void Add(Id module, const recording::ModuleRecord& record);
  CodeAddress Translate(recording::Frame frame) const;
  std::vector<CodeAddress> Translate(std::span<const recording::Frame> frames) const;
  const Loaded* Find(recording::Frame frame) const;
  // Of several that were loaded at `address` in turn, the last one seen by `time_ns`.
  const Loaded* Holding(std::uint64_t address, std::uint64_t time_ns) const;

 private:
  absl::flat_hash_map<std::uint32_t, Loaded> by_id_;
};

// Any thread may use it, but the order of the calls of `Add` numbers the modules.
class ModuleTable {
 public:
  explicit ModuleTable(bool has_spare_cpu) : errands_(has_spare_cpu) {}

  ModuleMap Add(const ProcessLog& log);
  // Appends those that `modules` lacks.
  void List(std::vector<Module>& modules);

  // Null if the file is not the one that ran.
  binary::Binary* BinaryOf(Id module);
  // The decoded function around an address, or null.
  const binary::FunctionLoops* CodeAt(CodeAddress at);

  // Opens a binary and its DWARF in the background.
  void Prefetch(Id module);
  // Follows the values of the function around `at` in the background, for an access there or for
  // the block that a call there allocated.
  void PrefetchValues(CodeAddress at, bool is_access);
  // They end before the binaries are closed.
  Errands& errands() { return errands_; }

  // On the binaries that were needed and could not be used: a note each, or one for many.
  std::vector<std::string> Problems();

 private:
  struct File {
    binary::BinaryIdentity identity;
    std::once_flag once;
    absl::StatusOr<std::unique_ptr<binary::Binary>> opened;
    std::atomic<bool> is_needed = false;
    std::atomic<bool> is_prefetched = false;

    binary::Binary* Open();
  };

  File& FileOf(Id module);

  std::mutex mutex_;
  std::deque<File> files_;
  absl::flat_hash_map<std::string, Id> ids_;
  Errands errands_;
};

// One thread's answers from a ModuleTable, which spare it the locks.
class CodeCache {
 public:
  explicit CodeCache(ModuleTable& modules) : modules_(modules) {}

  const binary::FunctionLoops* CodeAt(CodeAddress at) {
    const auto [known, is_new] = functions_.try_emplace(at);
    if (is_new) known->second = modules_.CodeAt(at);
    return known->second;
  }

 private:
  ModuleTable& modules_;
  absl::flat_hash_map<CodeAddress, const binary::FunctionLoops*> functions_;
};

}  // namespace stallprof::profile
