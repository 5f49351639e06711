#include "sampler/environment.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <string_view>

#include "recording/segment.h"
#include "sampler/symbols.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

constexpr const char* kPreload = "LD_PRELOAD";

// Its value has a letter for each thing that was added.
constexpr const char* kAdded = "STALLPROF_ADDED";
constexpr char kAddedPreload = 'v';
constexpr char kAddedToPreload = 'p';
constexpr char kAddedSegment = 's';

std::array<char, 80> segment_entry;  // NAME=VALUE, or empty if there is no launcher.

// What stands for stallprof in LD_PRELOAD: the sampler, and after it the add-on for MPI, if any.
std::array<char, std::size_t{2} * PATH_MAX> own_preloads;
int own_preload_count;

// The value in `entry`, if it sets `name`.
char* ValueOf(char* entry, std::string_view name) {
  for (const char letter : name) {
    if (*entry++ != letter) return nullptr;
  }
  return *entry == '=' ? entry + 1 : nullptr;
}

// The last setting, which is the one that the loader obeys.
char* Find(char* const* environment, std::string_view name) {
  char* value = nullptr;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (char* found = ValueOf(*environment, name)) value = found;
  }
  return value;
}

void Remove(char** environment, std::string_view name) {
  char** kept = environment;
  for (; *environment != nullptr; ++environment) {
    if (ValueOf(*environment, name) == nullptr) *kept++ = *environment;
  }
  *kept = nullptr;
}

std::uint64_t TakeNumber(const char*& text) {
  std::uint64_t number = 0;
  for (; *text >= '0' && *text <= '9'; ++text) number = 10 * number + (*text - '0');
  return number;
}

void UndoAdditions(char** environment) {
  const char* added = Find(environment, kAdded);
  if (added == nullptr) return;
  for (const char letter : std::string_view(added)) {
    if (letter == kAddedPreload) Remove(environment, kPreload);
    if (letter == kAddedSegment) Remove(environment, recording::kSegmentVariable);
    char* preload = letter == kAddedToPreload ? Find(environment, kPreload) : nullptr;
    if (preload == nullptr) continue;
    const std::size_t colon = std::string_view(preload).find(':');
    if (colon != std::string_view::npos) AppendText(preload, preload + colon + 1);
  }
  Remove(environment, kAdded);
}

void ListOwnPreloads() {
  const link_map* own = OwnModule();
  char* end = AppendText(own_preloads.data(), own->l_name);
  own_preload_count = 1;
  if (own->l_next == nullptr) return;
  const std::string_view next = own->l_next->l_name;
  if (next.find(recording::kMpiAddOnPrefix) == std::string_view::npos) return;
  AppendText(AppendText(end, ":"), own->l_next->l_name);
  ++own_preload_count;
}

}  // namespace

std::optional<SegmentName> AdoptEnvironment(char** environment) {
  const char* value = Find(environment, recording::kSegmentVariable);
  if (value == nullptr) return std::nullopt;
  const char* at = value;
  SegmentName name{TakeNumber(at)};
  if (*at++ != ':') return std::nullopt;
  name.token = TakeNumber(at);
  if (*at != '\0' || at - value > 48) return std::nullopt;
  AppendText(AppendText(AppendText(segment_entry.data(), recording::kSegmentVariable), "="), value);
  UndoAdditions(environment);
  ListOwnPreloads();
  return name;
}

ChildEnvironment::ChildEnvironment(char* const* given) : given_(given) {
  if (segment_entry[0] == '\0') return;
  const std::string_view library = OwnModule()->l_name;
  given_preload_ = Find(given, kPreload);
  const std::string_view preload = given_preload_ == nullptr ? "" : given_preload_;
  add_preload_ = preload.find(library.data() + library.rfind('/') + 1) == std::string_view::npos;
  add_segment_ = Find(given, recording::kSegmentVariable) == nullptr;
  // The loader would complain of a path with a space, or of one that a chroot has put out of reach.
  if (library.find(' ') != std::string_view::npos) return;
  if (Syscall(SYS_faccessat, AT_FDCWD, library.data(), R_OK) != 0) {
    drop_preload_ = preload.starts_with(own_preloads.data());
    add_preload_ = add_segment_ = false;
  }
  if (!add_preload_ && !add_segment_ && !drop_preload_) return;
  while (given != nullptr && given[count_] != nullptr) ++count_;
  constexpr std::size_t kNameBytes = 64;
  bytes_ =
      (count_ + 4) * sizeof(char*) + std::strlen(own_preloads.data()) + preload.size() + kNameBytes;
}

char* const* ChildEnvironment::Build(void* memory) const {
  if (bytes_ == 0) return given_;
  char** entry = static_cast<char**>(memory);
  char* text = reinterpret_cast<char*>(entry + count_ + 4);
  char* const preload = text;
  text = AppendText(AppendText(text, kPreload), "=");
  if (drop_preload_) text = AppendText(text, given_preload_ + std::strlen(own_preloads.data()));
  if (add_preload_) text = AppendText(text, own_preloads.data());
  if (add_preload_ && given_preload_ != nullptr)
    text = AppendText(AppendText(text, ":"), given_preload_);
  ++text;
  for (std::size_t i = 0; i < count_; ++i) {
    const bool is_changed = (add_preload_ || drop_preload_) && given_preload_ != nullptr &&
                            ValueOf(given_[i], kPreload) == given_preload_;
    *entry++ = is_changed ? preload : given_[i];
  }
  if (add_preload_ && given_preload_ == nullptr) *entry++ = preload;
  if (add_segment_) *entry++ = segment_entry.data();
  if (!drop_preload_) *entry++ = text;
  text = AppendText(AppendText(text, kAdded), "=");
  for (int i = 0; add_preload_ && i < own_preload_count; ++i) {
    *text++ = given_preload_ == nullptr ? kAddedPreload : kAddedToPreload;
  }
  if (add_segment_) *text++ = kAddedSegment;
  *text = '\0';
  *entry = nullptr;
  return static_cast<char**>(memory);
}

}  // namespace stallprof::sampler
