// Sums of samples by the member that they accessed, so that the views need not read the samples.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "profile/model.h"

namespace stallprof::profile {

struct FieldTally {
  Tally tally;
  double line_use = 0;  // Each sample's times its weight.
  double line_weight = 0;

  static FieldTally Of(const Sample& sample) {
    const auto weight = static_cast<double>(sample.line_use > 0 ? sample.weight : 0);
    return {Tally::Of(sample), weight * std::min(static_cast<double>(sample.line_use), 1000.0),
            weight};
  }

  FieldTally& operator+=(const FieldTally& other) {
    tally += other.tally;
    line_use += other.line_use;
    line_weight += other.line_weight;
    return *this;
  }
};

struct FieldTotal {
  Id event;
  Id path;
  Id bucket;
  Id field;  // None where it is not known.
  FieldTally sums;
};

class FieldTotals {
 public:
  void Add(const Sample& sample) {
    if (sample.bucket < kFixedBucketCount) return;
    sums_[{sample.event, sample.path, sample.bucket, sample.field}] += FieldTally::Of(sample);
  }

  void Add(const FieldTotals& other) {
    for (const auto& [key, sums] : other.sums_) sums_[key] += sums;
  }

  // Of the buckets that have fields.
  std::vector<FieldTotal> Sorted(const Catalog& catalog) const {
    const std::vector<bool> has_fields = BucketsWithFields(catalog);
    std::vector<FieldTotal> totals;
    for (const auto& [key, sums] : sums_) {
      const auto [event, path, bucket, field] = key;
      if (has_fields[bucket]) totals.push_back({event, path, bucket, field, sums});
    }
    std::ranges::sort(totals, {}, [](const FieldTotal& total) {
      return std::tie(total.event, total.path, total.bucket, total.field);
    });
    return totals;
  }

  static std::vector<bool> BucketsWithFields(const Catalog& catalog) {
    std::vector<bool> has_fields(catalog.buckets.size());
    for (const Field& field : catalog.fields) has_fields[field.bucket] = true;
    return has_fields;
  }

 private:
  absl::flat_hash_map<std::tuple<Id, Id, Id, Id>, FieldTally> sums_;
};

}  // namespace stallprof::profile
