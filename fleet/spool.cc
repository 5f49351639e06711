#include "fleet/spool.h"

#include <fmt/format.h>

#include <algorithm>

#include "fleet/private_files.h"
#include "fleet/tables.h"
#include "os/files.h"

namespace stallprof::fleet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDraftFile = "draft";
constexpr const char* kDroppedFile = "dropped";

}  // namespace

Spool::Spool(fs::path directory, std::int64_t most_bytes, std::size_t stores)
    : directory_(std::move(directory)), most_bytes_(most_bytes), delivered_(stores) {
  figures_.dropped = NumberOf(os::ContentOf(directory_ / kDroppedFile));
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_, error)) {
    const std::int64_t number = NumberOf(entry.path().stem().string());
    if (number <= 0 || entry.path() != PathOf(number) || !entry.is_regular_file(error)) continue;
    figures_.bytes += sizes_[number] = static_cast<std::int64_t>(entry.file_size(error));
    last_number_ = std::max(last_number_, number);
  }
  SealDraft().IgnoreError();  // Mostly there is none.
}

fs::path Spool::PathOf(std::int64_t number) const {
  return directory_ / fmt::format("{:012}.batch", number);
}

absl::Status Spool::SaveDraft(const std::string& packed) {
  return ReplaceFile(directory_ / kDraftFile, packed, /*is_durable=*/false);
}

// By way of the draft, so that no crash can leave both a batch and an earlier form of it.
absl::Status Spool::Seal(const std::string& packed) {
  const absl::Status written = ReplaceFile(directory_ / kDraftFile, packed, /*is_durable=*/true);
  const std::lock_guard lock(mutex_);
  const absl::Status sealed = SealDraft();
  if (!written.ok() || !sealed.ok()) CountDrop();
  return written.ok() ? sealed : written;
}

absl::Status Spool::SealDraft() {
  std::error_code error;
  const auto bytes = static_cast<std::int64_t>(fs::file_size(directory_ / kDraftFile, error));
  if (!error) fs::rename(directory_ / kDraftFile, PathOf(last_number_ + 1), error);
  if (error) return absl::UnavailableError("cannot seal a batch: " + error.message() + ".");
  figures_.bytes += sizes_[++last_number_] = bytes;
  while (figures_.bytes > most_bytes_ && sizes_.size() > 1) Remove(sizes_.begin()->first, true);
  return absl::OkStatus();
}

void Spool::CountDrop() {
  ReplaceFile(directory_ / kDroppedFile, std::to_string(++figures_.dropped), false).IgnoreError();
}

void Spool::Remove(std::int64_t number, bool is_dropped) {
  const auto size = sizes_.find(number);
  if (size == sizes_.end()) return;
  std::error_code ignored;
  fs::remove(PathOf(number), ignored);
  figures_.bytes -= size->second;
  sizes_.erase(size);
  if (is_dropped) CountDrop();
}

std::optional<std::int64_t> Spool::Next(std::size_t store) const {
  const std::lock_guard lock(mutex_);
  const auto next = sizes_.upper_bound(delivered_[store]);
  return next == sizes_.end() ? std::nullopt : std::optional(next->first);
}

void Spool::Delivered(std::size_t store, std::int64_t number) {
  const std::lock_guard lock(mutex_);
  delivered_[store] = number;
  if (std::ranges::min(delivered_) >= number) Remove(number, false);
}

void Spool::DropDamaged(std::int64_t number) {
  const std::lock_guard lock(mutex_);
  Remove(number, true);
}

Spool::Figures Spool::figures() const {
  const std::lock_guard lock(mutex_);
  return {std::ssize(sizes_), figures_.bytes, figures_.dropped};
}

}  // namespace stallprof::fleet
