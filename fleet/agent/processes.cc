#include "fleet/agent/processes.h"

#include <sys/sysmacros.h>

#include "collect/clocks.h"
#include "profile/frame_roles.h"

namespace stallprof::fleet {
namespace {

constexpr std::size_t kMostAncestors = 8;
constexpr std::size_t kMostMappings = 4096;
// A process can change its user or cgroup, and open counters, without a record.
constexpr std::uint64_t kInspectionNs = 60'000'000'000;
constexpr std::uint64_t kCounterInspectionNs = 3'000'000'000;

void AddMapping(Image& image, CodeMapping mapping) {
  if (image.code.use_count() > 1)
    image.code = std::make_shared<std::vector<CodeMapping>>(*image.code);
  std::vector<CodeMapping>& code = *image.code;
  if (mapping.file != nullptr) {
    if (code.empty() && image.has_code)
      image.program = mapping.file->key.path.substr(mapping.file->key.path.rfind('/') + 1);
    image.is_parallel |=
        profile::IsMpiLibrary(mapping.file->name) || profile::IsOpenMpLibrary(mapping.file->name);
  }
  std::erase_if(code, [&](const CodeMapping& old) {
    return old.range.start >= mapping.range.start && old.range.end <= mapping.range.end;
  });
  const bool is_needed = mapping.file != nullptr || image.CodeAt(mapping.range.start) != nullptr;
  if (is_needed && code.size() < kMostMappings) code.push_back(std::move(mapping));
}

}  // namespace

const CodeMapping* Image::CodeAt(std::uint64_t address) const {
  const auto found = std::find_if(code->rbegin(), code->rend(), [address](const CodeMapping& m) {
    return m.range.Holds(address);
  });
  return found == code->rend() || found->file == nullptr ? nullptr : &*found;
}

Account Image::ToAccount() const {
  const std::string binary = program.empty() ? "<unknown>" : program;
  if (owner == nullptr) return {"", "<unknown>", binary};
  return {owner->job.id,    owner->user, binary,     owner->job.cores,
          owner->job.nodes, owner->cpus, is_parallel};
}

const std::shared_ptr<Image>& Processes::Find(int pid, std::uint64_t now_ns) {
  std::shared_ptr<Image>& image = images_[pid];
  if (image == nullptr) image = std::make_shared<Image>(Image{{pid}});
  image->used_ns = now_ns;
  return image;
}

void Processes::OnFork(int parent, int child, std::uint64_t now_ns) {
  const Image& from = *Find(parent, now_ns);
  auto image = std::make_shared<Image>(
      Image{{child}, from.code, from.program, from.has_code, from.is_parallel});
  image->pids.insert(
      image->pids.end(), from.pids.begin(),
      from.pids.begin() + std::min<std::ptrdiff_t>(std::ssize(from.pids), kMostAncestors));
  image->owner = from.owner;
  image->used_ns = now_ns;
  images_[child] = std::move(image);
}

void Processes::OnExec(int pid, const std::string& name, std::uint64_t now_ns) {
  Image& old = *Find(pid, now_ns);
  old.has_ended = true;
  images_[pid] = std::make_shared<Image>(Image{
      .pids = old.pids, .program = name, .has_code = true, .owner = old.owner, .used_ns = now_ns});
}

void Processes::OnMapping(int pid, binary::AddressRange range, std::uint64_t file_offset,
                          FileKey key, std::uint64_t now_ns) {
  Image& image = *Find(pid, now_ns);
  if (image.inspected_ns && !IsWanted(image)) return;
  AddMapping(image, {range, file_offset, files_.Find(std::move(key), now_ns)});
}

void Processes::OnExit(int pid, std::uint64_t now_ns) { Find(pid, now_ns)->has_ended = true; }

void Processes::OnLostRecords() {
  for (auto& [pid, image] : images_) {
    image->has_code &= image->has_ended;
    if (!image->has_ended) image->inspected_ns.reset();
  }
}

bool Processes::IsWanted(const Image& image) const {
  return !only_uid_ || (image.owner != nullptr && image.owner->uid == only_uid_);
}

// An ancestor has the mappings of a fork that did not exec.
void Processes::Take(Image& image, const Inspection& inspection) {
  const std::uint64_t now_ns = collect::MonotonicNow();
  if (inspection.owner && !(inspection.is_of_ancestor && image.inspected_ns)) {
    image.owner = std::make_shared<Owner>(*inspection.owner);
  }
  image.inspected_ns = now_ns;
  image.is_inspected_now = false;
  if (inspection.uses_counters) counters_seen_ns_ = now_ns;
  if (image.has_code || inspection.code.empty()) return;
  const std::vector<CodeMapping> recorded =
      *std::exchange(image.code, std::make_shared<std::vector<CodeMapping>>());
  image.has_code = true;
  for (const os::PresentMapping& m : inspection.code) {
    AddMapping(image,
               {{m.start, m.end},
                m.file_offset,
                files_.Find({m.path, makedev(m.device_major, m.device_minor), m.inode}, now_ns)});
  }
  for (const CodeMapping& mapping : recorded) {
    if (image.CodeAt(mapping.range.start) == nullptr) AddMapping(image, mapping);
  }
}

bool Processes::Settle(const std::shared_ptr<Image>& image, std::uint64_t now_ns) {
  const std::uint64_t valid_ns = looks_for_counters_ ? kCounterInspectionNs : kInspectionNs;
  const bool is_current =
      image->inspected_ns && (image->has_ended || now_ns < *image->inspected_ns + valid_ns);
  if (!is_current && !image->is_inspected_now) {
    const InspectionRequest request{image->pids, only_uid_, !image->has_code, looks_for_counters_};
    image->is_inspected_now = errands_.Start([this, image, request] {
      return [this, image, inspection = Inspect(request)] { Take(*image, inspection); };
    });
  }
  return image->inspected_ns.has_value();
}

void Processes::Forget(std::uint64_t now_ns, std::uint64_t idle_ns) {
  constexpr std::uint64_t kAfterEndNs = 1'000'000'000;  // It may be sampled on its way out.
  absl::erase_if(images_, [&](const auto& entry) {
    return entry.second->used_ns + (entry.second->has_ended ? kAfterEndNs : idle_ns) < now_ns;
  });
}

}  // namespace stallprof::fleet
