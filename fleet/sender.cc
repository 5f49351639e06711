#include "fleet/sender.h"

#include <fmt/format.h>

#include "os/files.h"

namespace stallprof::fleet {

using std::chrono::milliseconds;

milliseconds BackOff(std::int64_t failures, std::mt19937& random) {
  constexpr std::int64_t kLongestMs = 300'000;
  const std::int64_t most =
      std::min(std::int64_t{500} << std::min<std::int64_t>(failures, 20), kLongestMs);
  return milliseconds(std::uniform_int_distribution(most / 2, most)(random));
}

Sender::Sender(std::unique_ptr<Store> store, std::size_t number, Spool& spool,
               const Settings& settings, Log log)
    : store_(std::move(store)),
      number_(number),
      spool_(spool),
      settings_(settings),
      log_(std::move(log)),
      delivery_(*store_),
      due_(Clock::now()),
      delay_(IsUrl(settings.stores[number]) ? random_() % (900 * settings.send_every) : 0),
      thread_([this] { Run(); }) {}

absl::Status Sender::SendAll() {
  absl::Status status = delivery_.Prepare();
  for (std::optional<std::int64_t> next; status.ok() && (next = spool_.Next(number_));) {
    const absl::StatusOr<Batch> batch = Batch::Unpack(os::ContentOf(spool_.PathOf(*next)));
    if (absl::IsDataLoss(batch.status())) {
      if (spool_.Next(number_) == next)
        log_(fmt::format("{} is damaged, and is dropped.", spool_.PathOf(*next).string()));
      spool_.DropDamaged(*next);
      continue;
    }
    if (!batch.ok()) {
      return absl::FailedPreconditionError(fmt::format(
          "a newer stallprof wrote {}, in {} of the format.\nUse that one, or remove the file.",
          spool_.PathOf(*next).string(), std::string(batch.status().message())));
    }
    status = delivery_.Deliver(*batch, UnixSeconds());
    if (!status.ok()) break;
    spool_.Delivered(number_, *next);
    const std::lock_guard lock(mutex_);
    ++figures_.delivered;
    figures_.last_delivery = UnixSeconds();
  }
  return status;
}

void Sender::Run() {
  std::int64_t next_aging = 0;
  std::string last_error;
  std::unique_lock lock(mutex_);
  while (!has_finished_) {
    while (!is_finishing_ && Clock::now() < due_) changed_.wait_until(lock, due_);
    const bool is_last = is_finishing_;
    due_ = Clock::now() + std::chrono::hours(1);
    lock.unlock();
    absl::Status status = SendAll();
    if (!is_last && UnixSeconds() >= next_aging) {
      // An old batch may be waiting for a roll-up that another agent left unfinished.
      const absl::Status aged = delivery_.Age(settings_, UnixSeconds());
      if (status.ok())
        next_aging = UnixSeconds() + kHour / 2 + static_cast<std::int64_t>(random_() % kHour);
      if (status.ok() && !aged.ok())
        log_("old data was not rolled up: " + std::string(aged.message()));
    }
    const std::string error(status.message());
    // Their ends tell of times and ports, which differ from try to try.
    if (error.substr(0, 60) != last_error.substr(0, 60)) {
      log_(error.empty() ? fmt::format("{} takes batches again.", settings_.stores[number_])
                         : error);
    }
    last_error = error;
    lock.lock();
    failures_in_a_row_ = status.ok() ? 0 : failures_in_a_row_ + 1;
    figures_.failures += status.ok() ? 0 : 1;
    if (!status.ok()) due_ = Clock::now() + BackOff(failures_in_a_row_, random_);
    has_finished_ = is_last;
  }
  changed_.notify_all();
}

void Sender::OnSealed() {
  const std::lock_guard lock(mutex_);
  if (failures_in_a_row_ == 0) due_ = std::min(due_, Clock::now() + delay_);
  changed_.notify_all();
}

void Sender::Finish(Clock::time_point deadline) {
  if (!thread_.joinable()) return;
  std::unique_lock lock(mutex_);
  is_finishing_ = true;
  changed_.notify_all();
  changed_.wait_until(lock, deadline, [this] { return has_finished_; });
  lock.unlock();
  store_->Cancel();
  thread_.join();
}

Sender::Figures Sender::figures() const {
  const std::lock_guard lock(mutex_);
  return figures_;
}

}  // namespace stallprof::fleet
