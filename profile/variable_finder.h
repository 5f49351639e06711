// Finds the variable that holds a bucket, and the type of its elements.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/node_hash_map.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "binary/data/holder_search.h"
#include "profile/bucket_table.h"

namespace stallprof::profile {

// Of a site without DWARF. Only a global symbol can be found in those.
constexpr std::size_t kMostUntypedFrames = 3;

class VariableFinder {
 public:
  VariableFinder(const Catalog& catalog, CodeTable& code) : catalog_(catalog), code_(code) {}

  // `frames` are outermost first.
  void NoteSite(BucketKey bucket, std::span<const CodeAddress> frames, double bytes);
  void NoteType(BucketKey bucket, const binary::Type* type);
  void NoteAccess(BucketKey bucket, Id path);

  std::int64_t SamplesOf(BucketKey bucket) { return buckets_[bucket].samples; }
  // Empty if none is found.
  std::string NameOf(BucketKey bucket);
  // What the pointers to the start of its blocks are declared as, the largest type first.
  std::span<const binary::TypedPlace> TypesOf(BucketKey bucket);

 private:
  struct Site {
    double bytes;
    std::vector<CodeAddress> frames;  // Innermost first.
    std::optional<binary::Holders> holders;
  };

  struct Evidence {
    std::vector<Site> sites;  // The largest first.
    absl::btree_map<Id, std::int64_t> samples_by_path;
    std::int64_t samples = 0;
    std::optional<std::vector<binary::TypedPlace>> types;
    std::optional<std::string> name;
  };

  std::vector<binary::CallFrame> CallFrames(std::span<const CodeAddress> frames);
  bool HasTypes(std::span<const CodeAddress> frames);
  const binary::Holders& HoldersOf(Site& site);
  std::string NameBySites(Evidence& evidence);
  std::string NameByAccesses(const Evidence& evidence);

  const Catalog& catalog_;
  CodeTable& code_;
  absl::node_hash_map<BucketKey, Evidence> buckets_;
};

}  // namespace stallprof::profile
