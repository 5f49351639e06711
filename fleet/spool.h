// Batches wait here, on disk, until every store has them. Any thread may call it.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace stallprof::fleet {

class Spool {
 public:
  struct Figures {
    std::int64_t batches = 0;
    std::int64_t bytes = 0;
    std::int64_t dropped = 0;  // In all its life, also under earlier agents.
  };

  // It takes over what is in `directory`, and seals the draft that a killed agent left.
  Spool(std::filesystem::path directory, std::int64_t most_bytes, std::size_t stores);

  // A draft is replaced by each later one, and sent only once it is sealed.
  absl::Status SaveDraft(const std::string& packed);
  // Drops the oldest batches to make room. After a failure this one is dropped.
  absl::Status Seal(const std::string& packed);

  // The number of the oldest batch that a store lacks.
  std::optional<std::int64_t> Next(std::size_t store) const;
  std::filesystem::path PathOf(std::int64_t number) const;
  void Delivered(std::size_t store, std::int64_t number);
  void DropDamaged(std::int64_t number);

  Figures figures() const;

 private:
  absl::Status SealDraft();
  void Remove(std::int64_t number, bool is_dropped);
  void CountDrop();

  const std::filesystem::path directory_;
  const std::int64_t most_bytes_;
  mutable std::mutex mutex_;
  std::map<std::int64_t, std::int64_t> sizes_;  // By number.
  std::vector<std::int64_t> delivered_;         // For each store, the last number that it has.
  std::int64_t last_number_ = 0;
  Figures figures_;
};

}  // namespace stallprof::fleet
