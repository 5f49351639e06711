// Fills the catalog's heaps and their sites, keeping the sites that matter and summing the rest.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <span>
#include <vector>

#include "profile/bucket_table.h"
#include "profile/code_table.h"
#include "profile/heap.h"
#include "profile/model.h"
#include "profile/pending_sample.h"
#include "profile/process_log.h"

namespace stallprof::profile {

// The estimates for one process. Any thread can make them.
struct ProcessHeap {
  struct Site {
    BucketKey key;  // kUnplaced for the minor ones.
    HeapSite row;
  };

  // `clock_offset_ns` turns the log's times into the run's.
  static ProcessHeap Of(const ProcessLog& log, const Heap& heap, std::int64_t clock_offset_ns);

  // For its placed samples, in order of time. A block that is used long after it was allocated has
  // not been lost.
  void NoteUses(std::span<const PendingSample> batch, Heap& heap);

  WholeHeap whole;
  std::vector<Site> sites;
};

class HeapTable {
 public:
  HeapTable(Catalog& catalog, CodeTable& code, BucketTable& buckets)
      : catalog_(catalog), code_(code), buckets_(buckets) {}

  // `bytes` were allocated through `frames`, which are outermost first.
  void NotePath(BucketKey site, std::span<const CodeAddress> frames, double bytes);

  // It shares nothing with NotePath, so another thread may call it meanwhile.
  void Add(Id process, ProcessHeap heap);

  // Before the buckets are finished. `write` gets the rows of `heap_sites`.
  void Finish(absl::FunctionRef<void(const HeapSite&)> write);

 private:
  struct SitePath {
    std::vector<CodeAddress> frames;
    double bytes = -1;
  };

  Catalog& catalog_;
  CodeTable& code_;
  BucketTable& buckets_;
  std::vector<std::vector<ProcessHeap::Site>> sites_;  // By heap.
  absl::flat_hash_map<BucketKey, SitePath> paths_;
};

}  // namespace stallprof::profile
