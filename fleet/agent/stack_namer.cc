#include "fleet/agent/stack_namer.h"

#include <algorithm>

namespace stallprof::fleet {
namespace {

constexpr std::size_t kMostFrames = 256;

// From the kernel's order to DWARF's.
void LoadSnapshotRegisters(const std::vector<std::uint64_t>& values, unwind::Registers& registers) {
  registers.known = 0;
#if defined(__x86_64__)
  constexpr std::array kSlots = {0, 3, 2, 1, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16, 17, 8};
  for (std::size_t i = 0; i < kSlots.size(); ++i) registers.Set(i, values[kSlots[i]]);
  registers.pc = values[kSlots.back()];
#else
  for (std::size_t i = 0; i < unwind::kRegisterCount; ++i) registers.Set(i, values[i]);
  registers.pc = values[unwind::kRegisterCount];
#endif
}

}  // namespace

// The walker's memory, modules and frames.
class StackNamer::Walk {
 public:
  Walk(StackNamer& namer, const Image& image, const Snapshot& snapshot)
      : namer_(namer), image_(image), snapshot_(snapshot) {}

  bool Read(std::uint64_t address, std::uint64_t& word) const {
    const unwind::Registers& start = namer_.space_.start;
    const std::uint64_t offset = address - start.values[unwind::kStackPointer];
    // In an epilogue the tables still place the frame pointer in a slot that has been popped. Its
    // value is then back in the register.
    constexpr std::uint64_t kPoppedBytes = 128;
    if (-offset - 1 < kPoppedBytes && namer_.frames_.empty()) {
      word = start.values[unwind::kFramePointer];
      return true;
    }
    if (offset % 8 != 0 || offset / 8 >= snapshot_.stack.size()) return false;
    word = snapshot_.stack[offset / 8];
    return true;
  }

  const unwind::CodeModule* Find(std::uint64_t pc) {
    const CodeMapping* code = namer_.frames_.size() < kMostFrames ? image_.CodeAt(pc) : nullptr;
    if (code == nullptr) return nullptr;
    const Digest* digest = code->file->digest.get();
    if (digest == nullptr && namer_.wanted_ == nullptr) namer_.wanted_ = code->file;
    const std::optional<std::uint64_t> bias =
        digest == nullptr ? std::nullopt : digest->Bias(code->range, code->file_offset);
    if (!bias) return nullptr;
    digest_ = digest;
    module_ = {digest->serial(), code->file->name.starts_with("ld-"), *bias, digest->tables()};
    return &module_;
  }

  std::uint64_t InTables(const unwind::CodeModule& module, std::uint64_t pc) const {
    return digest_->InTables(pc - module.bias);
  }

  void Clear() { namer_.frames_.clear(); }

  // The walker may have looked at another module since.
  void Add(const unwind::CodeModule* /*module*/, std::uint64_t pc) {
    if (namer_.frames_.size() >= kMostFrames) return;
    const CodeMapping* code = image_.CodeAt(pc);
    if (code == nullptr) {
      if (namer_.frames_.empty()) namer_.frames_.push_back({"<unknown code>", ""});
      return;
    }
    const std::string& module = code->file->name;
    const bool is_known = Find(pc) != nullptr;
    const Digest::Function* function = is_known ? digest_->FunctionAt(pc - module_.bias) : nullptr;
    std::string_view name = function == nullptr ? "" : digest_->NameOf(*function);
    if (function == nullptr || name.starts_with('@')) {
      name = namer_.made_names_.emplace_back(module +
                                             (function == nullptr ? "+?" : std::string(name)));
    } else if (name.empty()) {
      name = namer_.made_names_.emplace_back(binary::OffsetName(module, function->start));
    }
    is_at_entry_ = function != nullptr && function->start == digest_->entry_point();
    namer_.frames_.push_back({name, module});
  }

  bool is_at_entry() const { return is_at_entry_; }

 private:
  StackNamer& namer_;
  const Image& image_;
  const Snapshot& snapshot_;
  const Digest* digest_ = nullptr;
  unwind::CodeModule module_{};
  bool is_at_entry_ = false;
};

std::span<const Frame> StackNamer::Name(const Image& image, const Snapshot& snapshot) {
  frames_.clear();
  made_names_.clear();
  wanted_ = nullptr;
  if (!snapshot.registers.empty()) {
    LoadSnapshotRegisters(snapshot.registers, space_.start);
    Walk walk(*this, image, snapshot);
    const bool is_complete = unwind::Walker(walk, walk, walk, rules_, space_).Walk();
    if (!is_complete && !walk.is_at_entry()) frames_.push_back({kTruncatedFrame, ""});
    std::ranges::reverse(frames_);
  }
  if (snapshot.in_kernel || frames_.empty()) frames_.push_back({kKernelFrame, ""});
  return frames_;
}

}  // namespace stallprof::fleet
