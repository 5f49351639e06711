#include "profile/module_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "binary/data/module_data.h"

namespace stallprof::profile {

using recording::ModuleRecord;

void ModuleMap::Add(Id module, const ModuleRecord& record) { by_id_[record.id] = {module, record}; }

const ModuleMap::Loaded* ModuleMap::Find(recording::Frame frame) const {
  const auto found = by_id_.find(recording::FrameModule(frame));
  return found == by_id_.end() ? nullptr : &found->second;
}

CodeAddress ModuleMap::Translate(recording::Frame frame) const {
  if (frame == recording::kOmittedFrames) return {kNoId, kOmitted};
  const Loaded* loaded = Find(frame);
  if (loaded == nullptr) return {kNoId, kNoFile};
  if (loaded->record.role == ModuleRecord::kSampler) return {kNoId, kSamplerCode};
  return {loaded->module, recording::FrameAddress(frame)};
}

std::vector<CodeAddress> ModuleMap::Translate(std::span<const recording::Frame> frames) const {
  std::vector<CodeAddress> translated;
  translated.reserve(frames.size());
  for (const recording::Frame frame : frames) translated.push_back(Translate(frame));
  return translated;
}

const ModuleMap::Loaded* ModuleMap::Holding(std::uint64_t address, std::uint64_t time_ns) const {
  // A library is recorded by the walk that first meets it, just after that sample's time is taken.
  constexpr std::uint64_t kSlackNs = 1'000'000;
  const Loaded* best = nullptr;
  for (const auto& [id, loaded] : by_id_) {
    const ModuleRecord& record = loaded.record;
    if (address >= record.start && address < record.end && record.time_ns <= time_ns + kSlackNs &&
        (best == nullptr || record.time_ns > best->record.time_ns)) {
      best = &loaded;
    }
  }
  return best;
}

ModuleMap ModuleTable::Add(const ProcessLog& log) {
  const std::scoped_lock lock(mutex_);
  ModuleMap map;
  for (const auto& [id, module] : log.modules) {
    const ModuleRecord& record = module.record;
    const binary::BinaryIdentity identity{
        module.path,
        binary::Hexadecimal(
            std::span(record.build_id)
                .first(std::min<std::size_t>(record.build_id_bytes, record.build_id.size()))),
        record.file_bytes, record.modified_ns, record.role == ModuleRecord::kVdso};
    // With the name, since a copy under another name is another module to the user.
    const std::string key =
        identity.build_id.empty()
            ? fmt::format("{} {} {}", identity.path, identity.file_bytes, identity.modified_ns)
            : fmt::format("{} {}", identity.Name(), identity.build_id);
    const auto [known, is_new] = ids_.try_emplace(key, files_.size());
    if (is_new) files_.emplace_back().identity = identity;
    map.Add(known->second, record);
  }
  return map;
}

void ModuleTable::List(std::vector<Module>& modules) {
  const std::scoped_lock lock(mutex_);
  while (modules.size() < files_.size()) {
    const binary::BinaryIdentity& identity = files_[modules.size()].identity;
    modules.push_back({identity.Name(), identity.path, identity.build_id});
  }
}

binary::Binary* ModuleTable::File::Open() {
  std::call_once(once, [this] { opened = binary::Binary::Open(identity); });
  return opened.ok() ? opened->get() : nullptr;
}

ModuleTable::File& ModuleTable::FileOf(Id module) {
  const std::scoped_lock lock(mutex_);
  return files_[module];
}

binary::Binary* ModuleTable::BinaryOf(Id module) {
  if (module == kNoId) return nullptr;
  File& file = FileOf(module);
  file.is_needed = true;
  return file.Open();
}

const binary::FunctionLoops* ModuleTable::CodeAt(CodeAddress at) {
  const binary::Binary* file = BinaryOf(at.module);
  return file == nullptr ? nullptr : file->CodeAt(at.address);
}

void ModuleTable::Prefetch(Id module) {
  if (module == kNoId) return;
  File& file = FileOf(module);
  if (file.is_prefetched.exchange(true)) return;
  errands_.Add([&file] {
    if (binary::Binary* opened = file.Open()) opened->debug_info();
  });
}

void ModuleTable::PrefetchValues(CodeAddress at, bool is_access) {
  if (at.module == kNoId) return;
  errands_.Add([&file = FileOf(at.module), at, is_access] {
    binary::Binary* opened = file.Open();
    if (opened == nullptr || opened->MayHaveDwarf()) return;
    if (is_access || opened->data().MayWriteGlobal(at.address)) opened->data().Prepare(at.address);
  });
}

std::vector<std::string> ModuleTable::Problems() {
  constexpr std::size_t kMostSeparate = 3;
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> paths;
  std::vector<std::string> problems;
  for (const File& file : files_) {
    // An import has its own note on the files that it did not find.
    if (!file.is_needed || file.opened.ok() || file.identity.is_vdso ||
        file.identity.file_bytes == binary::BinaryIdentity::kNeverSeen) {
      continue;
    }
    paths.push_back(file.identity.path);
    problems.push_back(fmt::format(
        "{} {}, so its code is shown by address and its data is not found. Put that build back "
        "and delete profile.db, or run again.",
        file.identity.path, std::string(file.opened.status().message())));
  }
  if (problems.size() <= kMostSeparate) return problems;
  return {fmt::format(
      "{} are gone or have changed since the run, so their code is shown by address and their data "
      "is not found. Put those builds back and delete profile.db, or run again.",
      binary::BriefList(paths))};
}

}  // namespace stallprof::profile
