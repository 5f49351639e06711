// Gives each data structure its bucket, and at the end a name that no other bucket has.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "binary/binary.h"
#include "profile/code_table.h"
#include "profile/model.h"

namespace stallprof::binary {
struct SourceVariable;
}

namespace stallprof::profile {

class FieldTable;
class VariableFinder;

// A bucket as the builder knows it. Only those that samples use get an Id in the catalog.
enum class BucketKey : std::uint32_t {};

constexpr BucketKey KeyOf(FixedBucket bucket) { return static_cast<BucketKey>(bucket); }

struct BucketSize {
  double bytes = 0;
  double blocks = 0;
  bool estimated = false;
};

class BucketTable {
 public:
  BucketTable(Catalog& catalog, CodeTable& code);
  ~BucketTable();

  VariableFinder& variables() { return *variables_; }
  FieldTable& fields() { return *fields_; }

  // By the top three calls in the user's code. `frames` are outermost first, and `bytes` were
  // allocated through them. An allocator's own mappings are kUnplaced.
  BucketKey ForSite(std::span<const CodeAddress> frames, bool is_mapping, double bytes);
  // `source` is all of the symbol, or a member of a common block.
  BucketKey ForVariable(Id module, const binary::Variable& symbol,
                        const binary::SourceVariable& source, bool is_thread_local);
  // For a variable in the large frame of the call at `at`, or if it has no name for all the rest.
  BucketKey ForStackVariable(CodeAddress at, const binary::SourceVariable& source);
  BucketKey ForMappedFile(const std::string& path);
  // For stallprof_name_data. Its kind is that of the first range with that name.
  BucketKey ForName(const std::string& name, const char* kind);
  // For sites whose small blocks lie mixed. `members` are sorted.
  BucketKey ForMixture(const std::vector<BucketKey>& members);

  // What a site may be called: its variable, its name in reports, the function that allocates it,
  // and the place of that call. The first may be empty.
  std::vector<std::string> NamesOfSite(BucketKey key);

  // A bucket's size is the sum over ranks of the most that one process held at a time.
  void NotePeak(BucketKey key, const BucketSize& size);
  void EndRank();

  Id Use(BucketKey key);

  // Fills in the catalog's buckets.
  void Finish();

 private:
  struct Call {
    const binary::SourceFrame* source;
    CodeAddress at;
  };

  struct Entry {
    Bucket bucket;
    std::vector<Call> calls;  // That name it, innermost first.
    std::vector<CodeAddress> largest_site;
    double largest_site_bytes = 0;
    std::vector<BucketKey> members;
    BucketSize rank_peak;
    BucketSize total;
    Id id = kNoId;
  };

  Entry& operator[](BucketKey key) { return entries_[static_cast<std::size_t>(key)]; }
  // The second is true if the bucket is new.
  std::pair<BucketKey, bool> Intern(const std::string& identity);
  void Declare(BucketKey key, const binary::SourceVariable& source);
  std::vector<Call> NamingCalls(std::span<const CodeAddress> frames, bool& inside_allocator);
  std::string Place(const Call& call) const;
  std::string SiteText(std::span<const CodeAddress> frames);
  void Describe(Entry& entry);
  void DescribeMixture(Entry& entry);
  void NameVariables();
  void MakeNamesUnique(const std::vector<BucketKey>& keys);

  Catalog& catalog_;
  CodeTable& code_;
  std::unique_ptr<VariableFinder> variables_;
  std::unique_ptr<FieldTable> fields_;
  std::vector<Entry> entries_;
  std::vector<BucketKey> used_;
  std::vector<BucketKey> sized_in_rank_;
  absl::flat_hash_map<std::string, BucketKey> keys_;
};

}  // namespace stallprof::profile
